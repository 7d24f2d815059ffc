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

// CPUs is an amount of processor, in thousandths, so that sums are exact. In Go, write
// 2*[CPU] or CPU/2. In JSON and YAML it is a number of whole processors: 2, or 0.5.
type CPUs int64

// CPU is one whole processor.
const CPU CPUs = 1000

// String returns the number of whole processors, such as "2" or "0.5".
func (c CPUs) String() string {
	return strconv.FormatFloat(float64(c)/float64(CPU), 'f', -1, 64)
}

// MarshalJSON writes the number of whole processors as a JSON number.
func (c CPUs) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON reads a JSON number as [CPUs.UnmarshalText] does.
func (c *CPUs) UnmarshalJSON(data []byte) error { return c.UnmarshalText(data) }

// UnmarshalText reads a number of whole processors, and rounds it up to the next
// thousandth. It refuses a negative number.
func (c *CPUs) UnmarshalText(text []byte) error {
	const maxProcessors = 1e9
	// A decimal fraction is not exact as a float, so its product with 1000 can be just
	// above a whole number. The tolerance keeps that from being rounded up.
	const tolerance = 1e-6

	processors, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err != nil || math.IsNaN(processors) || processors < 0 || processors > maxProcessors {
		return fmt.Errorf("%q is not a number of CPUs; write one such as 2 or 0.5", text)
	}
	*c = CPUs(math.Ceil(processors*float64(CPU) - tolerance))
	return nil
}

// Bytes is an amount of memory or disk. In JSON and YAML it is written with a unit.
// G and GB are decimal (10^9), and Gi and GiB are binary (2^30).
type Bytes int64

// The binary units, for writing sizes in Go, as in 4*GiB.
const (
	KiB Bytes = 1 << 10
	MiB Bytes = 1 << 20
	GiB Bytes = 1 << 30
)

// String returns the exact size, in the largest unit that divides it: "4GiB", "1500MB"
// or "1234B". [Bytes.Rounded] is better for messages.
func (b Bytes) String() string {
	if b == 0 {
		return "0"
	}
	units := [...]struct {
		size Bytes
		name string
	}{
		{1 << 40, "TiB"}, {1e12, "TB"},
		{GiB, "GiB"}, {1e9, "GB"},
		{MiB, "MiB"}, {1e6, "MB"},
		{KiB, "KiB"},
	}
	for _, unit := range units {
		if b%unit.size == 0 {
			return fmt.Sprintf("%d%s", b/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", int64(b))
}

// Rounded returns the size for a person to read. It is the same as [Bytes.String] if
// that is short, and otherwise has three significant digits, as in "14.8GiB".
func (b Bytes) Rounded() string {
	const maxExactLength = len("1024MiB")
	const significantDigits = 3

	exact := b.String()
	// A measured size is a whole number of pages, so it is often exact in thousands of KiB, which are hard to read.
	isManyKiB := b > MiB && strings.HasSuffix(exact, "KiB")
	if len(exact) <= maxExactLength && !isManyKiB {
		return exact
	}
	return strings.ReplaceAll(humanize.IBytesN(uint64(b), significantDigits), " ", "")
}

// MarshalText writes the exact size, as [Bytes.String] does.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a size such as "512MiB", "4 GB" or "1.5g", in upper or lower case.
//
// It refuses two forms that are easily misread. A number with no unit must be 0 or at
// least 1MiB, because someone who writes "512" hardly means bytes. A comma is never
// allowed, because "1,5G" may mean 1.5G.
func (b *Bytes) UnmarshalText(text []byte) error {
	const maxBytes = 1 << 60

	trimmed := strings.TrimSpace(string(text))
	size, err := humanize.ParseBytes(trimmed)
	if err != nil || size > maxBytes || strings.Contains(trimmed, ",") {
		return fmt.Errorf("%q is not a size; write one such as 512MiB, 4GiB or 1.5GB", text)
	}

	number, err := strconv.ParseFloat(trimmed, 64)
	hasNoUnit := err == nil
	if hasNoUnit && number > 0 && Bytes(size) < MiB {
		return fmt.Errorf("%s has no unit; write %[1]sMiB or %[1]sGiB", trimmed)
	}
	*b = Bytes(size)
	return nil
}

// A Duration is a [time.Duration] that is written with units in JSON and YAML: 90s,
// 2h30m or 1d. Besides Go's own units it has d for 24 hours and w for 7 days.
type Duration time.Duration

// String returns the exact duration, such as "1d2h30m".
func (d Duration) String() string { return str2duration.String(time.Duration(d)) }

// MarshalText writes the exact duration, as [Duration.String] does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// maybeMonths matches a duration whose first unit is a capital M, such as "6M". It does
// not match "2H30M" or "5MS", where the M cannot mean months.
var maybeMonths = regexp.MustCompile(`^[ +]*[0-9. ]+M *([^sS ]|$)`)

// UnmarshalText reads a duration such as "90s", "2h 30m" or "1D". Empty text is zero.
// It refuses a negative duration, a number other than 0 with no unit, and one such as
// "6M", which could mean minutes or months.
func (d *Duration) UnmarshalText(text []byte) error {
	normalized := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	if normalized == "" {
		*d = 0
		return nil
	}

	parsed, err := str2duration.ParseDuration(normalized)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; write one with a unit, such as 90s, 2h30m or 1d", text)
	}
	if maybeMonths.Match(text) {
		return fmt.Errorf("%q could mean minutes or months; write a small m for minutes, or days as in 90d", text)
	}
	*d = Duration(parsed)
	return nil
}
