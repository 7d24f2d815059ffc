package workload

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"unicode"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// nameSeparators divide a name into parts.
const nameSeparators = "-_.:/#[]() "

// kindOf returns the kind by which a request's runtime is learned.
func kindOf(r *container.Request) model.KindID {
	hash := sha256.Sum256([]byte(r.Owner + "\x00" + kindName(r)))
	return model.KindID(binary.BigEndian.Uint64(hash[:]) | 1) // never zero, which means unknown
}

// kindName returns the request's kind, or else what its name has in common with
// those of similar tasks, or else its image and program.
func kindName(r *container.Request) string {
	if r.Kind != "" {
		return r.Kind
	}
	if name := withoutTaskID(r.Name); name != "" {
		return name
	}
	first := r.Commands()[0]
	if len(first.Command) == 0 {
		return first.Image
	}
	return first.Image + " " + first.Command[0]
}

// withoutTaskID removes from a name whatever an engine has added to tell its tasks apart:
//
//	Nextflow    ALIGN (sample 3)           ALIGN
//	Snakemake   snakejob.align.17.sh       snakejob align sh
//	Sprocket    align-3-Xk29fQzLm0aB       align
//	Pegasus     mProject_ID0000042         mProject
//
// Removing too much only makes an estimate vaguer. Removing too little gives each
// task a kind of its own, and then nothing is ever learned.
func withoutTaskID(name string) string {
	name, _, _ = strings.Cut(name, " (")
	parts := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(nameSeparators, r) })

	var kept []string
	for i := 0; i < len(parts); i++ {
		if startsWithUUID(parts[i:]) {
			i += len(uuidPartLengths()) - 1
		} else if !looksRandom(parts[i]) {
			if word := withoutIndex(parts[i]); word != "" {
				kept = append(kept, word)
			}
		}
	}
	return strings.Join(kept, " ")
}

// withoutIndex removes the number from a part such as "17", "task17" or "ID0042".
// One digit after a word stays, since "step1" and "step2" are rarely the same work.
func withoutIndex(part string) string {
	word := strings.TrimRight(part, "0123456789")
	switch {
	case word == "ID":
		return ""
	case word != "" && len(part)-len(word) == 1:
		return part
	default:
		return word
	}
}

func uuidPartLengths() [5]int { return [...]int{8, 4, 4, 4, 12} }

func startsWithUUID(parts []string) bool {
	for i, length := range uuidPartLengths() {
		if i >= len(parts) || len(parts[i]) != length || !isHex(parts[i]) {
			return false
		}
	}
	return true
}

func isHex(s string) bool { return strings.Trim(strings.ToLower(s), "0123456789abcdef") == "" }

// looksRandom reports whether a part of a name is a hash or a random string.
// Words, even in CamelCase, seldom change between capitals, small letters and
// digits for more than two letters in five. Random strings nearly always do.
func looksRandom(part string) bool {
	const minLength = 5
	if len(part) < minLength {
		return false
	}
	if isHex(part) && strings.ContainsAny(part, "0123456789") {
		return true
	}

	changes := 0
	previous := rune(part[0])
	for _, r := range part {
		if unicode.IsDigit(r) != unicode.IsDigit(previous) || unicode.IsUpper(r) != unicode.IsUpper(previous) {
			changes++
		}
		previous = r
	}
	return changes >= 3 && 5*changes >= 2*len(part)
}
