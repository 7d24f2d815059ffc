package realpart

import "github.com/google/go-cmp/cmp"

// ButForNewFields compares JSON that a release recorded with today's, which may have more fields. The recorded one comes first.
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
