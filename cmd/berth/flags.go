package main

import (
	"encoding"
	"errors"
	"strings"

	"github.com/spf13/pflag"
)

// A funcFlag is a [pflag.Value] that passes its text to a function.
type funcFlag struct {
	// placeholder stands for the value in the help, as SIZE does in "--memory SIZE".
	placeholder string
	set         func(text string) error
}

func (f funcFlag) Set(text string) error { return f.set(text) }
func (f funcFlag) Type() string          { return f.placeholder }

// String returns "", so that the help shows no default.
func (funcFlag) String() string { return "" }

// textFlag returns a flag for a type that parses itself, such as a size or an ID.
func textFlag(target encoding.TextUnmarshaler, placeholder string) pflag.Value {
	set := func(text string) error {
		return target.UnmarshalText([]byte(text))
	}
	return funcFlag{placeholder: placeholder, set: set}
}

// A textPointer is a pointer to a T that can parse itself from text.
type textPointer[T any] interface {
	*T
	encoding.TextUnmarshaler
}

// positiveFlag is like [textFlag], but rejects zero. In a request zero means
// "use the default", which is not what a user who writes --cpus 0 expects.
func positiveFlag[T ~int64, P textPointer[T]](target P, placeholder string) pflag.Value {
	set := func(text string) error {
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		if *target == 0 {
			return errors.New("it must be more than 0; leave the flag out to use the default")
		}
		return nil
	}
	return funcFlag{placeholder: placeholder, set: set}
}

// singleValueFlag wraps a flag that sets target, so that it rejects an empty
// value and a second value. Either would silently change what is selected: with
// an unset shell variable, --owner "$NAME" would match every owner.
func singleValueFlag[T comparable](target *T, flag pflag.Value) pflag.Value {
	set := func(text string) error {
		var zero T
		if *target != zero || text == "" {
			return errors.New("give this flag only once, with a value that is not empty")
		}
		return flag.Set(text)
	}
	return funcFlag{placeholder: flag.Type(), set: set}
}

// singleStringFlag returns a [singleValueFlag] for a string.
func singleStringFlag[T ~string](target *T, placeholder string) pflag.Value {
	set := func(text string) error {
		*target = T(text)
		return nil
	}
	return singleValueFlag(target, funcFlag{placeholder: placeholder, set: set})
}

// codesFlag returns a repeatable flag that adds codes, separated by commas, to a list. The dispatcher checks them.
func codesFlag[Code ~string](target *[]Code, placeholder string) pflag.Value {
	set := func(text string) error {
		for code := range strings.SplitSeq(text, ",") {
			if code != "" {
				*target = append(*target, Code(code))
			}
		}
		return nil
	}
	return funcFlag{placeholder: placeholder, set: set}
}

// keyValueFlag returns a repeatable flag that adds KEY=VALUE pairs to a map.
// Unlike with pflag's StringToString, a value may contain commas.
func keyValueFlag(target *map[string]string) pflag.Value {
	set := func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write KEY=VALUE")
		}
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[key] = value
		return nil
	}
	return funcFlag{placeholder: "KEY=VALUE", set: set}
}
