package main

import (
	"encoding"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A funcFlag is a flag whose value a function takes.
type funcFlag struct {
	kind string
	set  func(string) error
}

func (f funcFlag) Set(text string) error { return f.set(text) }
func (f funcFlag) Type() string          { return f.kind }
func (funcFlag) String() string          { return "" }

func textFlag(into encoding.TextUnmarshaler, kind string) pflag.Value {
	return funcFlag{kind, func(text string) error { return into.UnmarshalText([]byte(text)) }}
}

// A parser is a pointer to a T that reads itself from text.
type parser[T any] interface {
	*T
	encoding.TextUnmarshaler
}

// positiveFlag refuses zero, which a request would take to mean the default.
func positiveFlag[T ~int64, P parser[T]](into P, kind string) pflag.Value {
	return funcFlag{kind, func(text string) error {
		err := into.UnmarshalText([]byte(text))
		if err == nil && *into == 0 {
			return errors.New("it must be more than 0; leave it out for the default")
		}
		return err
	}}
}

// onceFlag refuses an empty value and a second one, either of which would change unseen what is selected.
func onceFlag[T comparable](into *T, kind string, set func(string) error) pflag.Value {
	return funcFlag{kind, func(text string) error {
		var unset T
		if *into != unset || text == "" {
			return errors.New("give it one value, once")
		}
		return set(text)
	}}
}

func wordFlag[T ~string](into *T, kind string) pflag.Value {
	return onceFlag(into, kind, func(text string) error {
		*into = T(text)
		return nil
	})
}

// pairsFlag may be repeated. A value may hold commas and equals signs.
func pairsFlag(into *map[string]string) pflag.Value {
	return funcFlag{"KEY=VALUE", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write KEY=VALUE")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[name] = value
		return nil
	}}
}

func timeFlag(into *time.Time) pflag.Value {
	return funcFlag{"TIME", func(text string) (err error) {
		*into, err = parseTime(text, time.Now())
		return err
	}}
}

// parseTime takes a timestamp, a time of day, or how long ago. With no zone it is in that of now.
func parseTime(text string, now time.Time) (time.Time, error) {
	var ago container.Duration
	if text = strings.TrimSpace(text); ago.UnmarshalText([]byte(strings.TrimSuffix(text, "ago"))) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	text = strings.ToUpper(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04", time.Kitchen, "3PM"} {
		if t, err := time.Parse(layout, strings.ReplaceAll(text, " ", "")); err == nil {
			t = time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	return time.Time{}, errors.New(`write a time such as 2026-01-31T09:30:00Z, 09:30, or "40m ago"`)
}

// A selection is the containers that a command line names: by id, or by flags that must all match.
type selection struct {
	api.Filter
	ids []container.ID
}

func (s *selection) addFlags(flags *pflag.FlagSet) {
	flags.Var(onceFlag(&s.Group, "ID", textFlag(&s.Group, "").Set), "group", "only the containers of this group")
	flags.Var(wordFlag(&s.Owner, "NAME"), "owner", "only this owner's")
	flags.VarP(funcFlag{"KEY=VALUE", s.addLabel}, "label", "l", "only those with this label (repeatable)")
}

func (s *selection) addLabel(pair string) error {
	name, value, _ := strings.Cut(pair, "=")
	if before, twice := s.Labels[name]; twice && before != value {
		return fmt.Errorf("%q is given two values, and a container has only one", name)
	}
	return pairsFlag(&s.Labels).Set(pair)
}

// addArgs takes container ids, or one group id.
func (s *selection) addArgs(args []string) error {
	for _, arg := range args {
		var group container.GroupID
		if group.UnmarshalText([]byte(arg)) == nil {
			if s.Group != 0 || len(args) > 1 {
				return usageErrorf("name one group, or any number of containers")
			}
			s.Group = group
			continue
		}
		id, err := parseID[container.ID](arg)
		if err != nil {
			return err
		}
		s.ids = append(s.ids, id)
	}
	return nil
}

func (s *selection) filtered() bool {
	return s.Group != 0 || s.Owner != "" || len(s.Labels) > 0 || len(s.States) > 0
}

// addIDsOrFlags is addArgs for the commands that cannot combine the two.
func (s *selection) addIDsOrFlags(args []string) error {
	if err := s.addArgs(args); err != nil {
		return err
	}
	if len(s.ids) > 0 && s.filtered() {
		return usageErrorf("give container ids, or flags that select, and not both")
	}
	return nil
}

// parseID fails as an id that names nothing would.
func parseID[T any, P parser[T]](arg string) (T, error) {
	var id T
	if err := P(&id).UnmarshalText([]byte(arg)); err != nil {
		return id, fmt.Errorf("not found: %w", err)
	}
	return id, nil
}
