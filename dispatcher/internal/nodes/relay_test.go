package nodes

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/aws/smithy-go"

	"github.com/berth-dispatch/berth/lib/wire"
)

// An agent restarts an upload on the code NoSuchUpload, so it must not have to find that in the text.
func TestAnErrorFromS3ReachesTheAgentWithItsCode(t *testing.T) {
	cases := map[string]error{
		"NoSuchUpload": fmt.Errorf("finishing: %w", &smithy.GenericAPIError{Code: "NoSuchUpload"}),
		"":             errors.New("a file that is called NoSuchUpload"),
	}
	for want, err := range cases {
		reply := httptest.NewRecorder()
		writeError(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), err)
		if got := reply.Header().Get(wire.ErrorCodeHeader); got != want {
			t.Errorf("%v has the code %q, want %q", err, got, want)
		}
	}
}
