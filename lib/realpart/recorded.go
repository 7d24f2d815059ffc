package realpart

import "github.com/google/go-cmp/cmp"

// ButForNewFields returns an option for comparing JSON that a past release produced with what the
// current code produces, both decoded into maps. It ignores fields that only the current JSON has,
// since adding a field is compatible. Pass the recorded value to [cmp.Diff] first.
func ButForNewFields() cmp.Option {
	return cmp.FilterPath(func(path cmp.Path) bool {
		field, ok := path.Last().(cmp.MapIndex)
		if !ok {
			return false
		}
		recorded, _ := field.Values()
		return !recorded.IsValid()
	}, cmp.Ignore())
}
