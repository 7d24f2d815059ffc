package container

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// CPUs is an amount of processor, in thousandths. It is written as a number of
// whole processors: 2, or 0.5.
type CPUs int64

// CPU is one whole processor.
const CPU CPUs = 1000

func (c CPUs) String() string {
	return strconv.FormatFloat(float64(c)/float64(CPU), 'f', -1, 64)
}

// MarshalJSON writes a number.
func (c CPUs) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON reads a number.
func (c *CPUs) UnmarshalJSON(data []byte) error { return c.UnmarshalText(data) }

// UnmarshalText reads a number, and rounds it up to a thousandth.
func (c *CPUs) UnmarshalText(text []byte) error {
	const most, noise = 1e9, 1e-6
	n, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > most {
		return fmt.Errorf("%q is not a number of CPUs; write one such as 2 or 0.5", text)
	}
	*c = CPUs(math.Ceil(n*float64(CPU) - noise))
	return nil
}

// Bytes is an amount of memory or disk. It is written with a unit: G and GB are
// decimal, Gi and GiB binary.
type Bytes int64

// Binary units.
const (
	KiB Bytes = 1 << 10
	MiB Bytes = 1 << 20
	GiB Bytes = 1 << 30
)

// String is exact, in the largest unit that divides b.
func (b Bytes) String() string {
	if b == 0 {
		return "0"
	}
	for _, unit := range [...]struct {
		size Bytes
		name string
	}{{1 << 40, "TiB"}, {1e12, "TB"}, {GiB, "GiB"}, {1e9, "GB"}, {MiB, "MiB"}, {1e6, "MB"}, {KiB, "KiB"}} {
		if b%unit.size == 0 {
			return fmt.Sprintf("%d%s", b/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", int64(b))
}

// Rounded is for messages, where "14.8GiB" says more than fourteen digits.
func (b Bytes) Rounded() string {
	const longest = len("1024MiB")
	if exact := b.String(); len(exact) <= longest {
		return exact
	}
	return strings.ReplaceAll(humanize.IBytesN(uint64(b), 3), " ", "")
}

// MarshalText writes the size exactly.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a size. A small number with no unit is refused, because
// its writer hardly meant bytes; so is a comma, which may be a decimal point.
func (b *Bytes) UnmarshalText(text []byte) error {
	const most = 1 << 60
	s := strings.TrimSpace(string(text))
	n, err := humanize.ParseBytes(s)
	if err != nil || n > most || strings.Contains(s, ",") {
		return fmt.Errorf("%q is not a size; write one such as 512MiB, 4GiB or 1.5GB", text)
	}
	if bare, err := strconv.ParseFloat(s, 64); err == nil && bare > 0 && Bytes(n) < MiB {
		return fmt.Errorf("%s has no unit; write %[1]sMiB or %[1]sGiB", s)
	}
	*b = Bytes(n)
	return nil
}

// A Duration is a length of time that is written with units: 90s, 2h30m, 1d.
type Duration time.Duration

func (d Duration) String() string { return str2duration.String(time.Duration(d)) }

// MarshalText writes the duration exactly.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// maybeMonths matches a capital M that follows no larger unit.
var maybeMonths = regexp.MustCompile(`^[ +]*[0-9. ]+M *([^sS ]|$)`)

// UnmarshalText reads a duration. Empty text is zero.
func (d *Duration) UnmarshalText(text []byte) error {
	s := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	if s == "" {
		*d = 0
		return nil
	}
	parsed, err := str2duration.ParseDuration(s)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; write one with a unit, such as 90s, 2h30m or 1d", text)
	}
	if maybeMonths.Match(text) {
		return fmt.Errorf("%q could mean minutes or months; write a small m for minutes, or days as in 90d", text)
	}
	*d = Duration(parsed)
	return nil
}
