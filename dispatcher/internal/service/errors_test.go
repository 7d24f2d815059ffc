package service

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/lib/document"
)

func TestErrorsAreClassifiedByTypeAndNotByText(t *testing.T) {
	tests := []struct {
		err  error
		kind Kind
		want string
	}{
		{errorf(Forbidden, "not allowed"), Forbidden, "not allowed"},
		{document.Errorf("image", "required"), Invalid, "image: required"},
		{leader.ErrNoLeader, Unavailable, "no dispatcher that leads"},
	}
	for _, test := range tests {
		wrapped := fmt.Errorf("while testing: %w", test.err)
		expectError(t, wrapped, test.kind, test.want)

		sameText := errors.New(test.err.Error())
		expectError(t, sameText, Unavailable, "cannot use its database")
	}
}

func TestAnUnexpectedFailureIsLoggedButNotShown(t *testing.T) {
	cause := errors.New("password authentication failed")
	failure := AsError(cause)

	if strings.Contains(failure.Error(), cause.Error()) {
		t.Errorf("the caller would see %q", failure)
	}
	if !failure.Unexpected() || !errors.Is(failure, cause) {
		t.Error("the cause would not be logged")
	}
}
