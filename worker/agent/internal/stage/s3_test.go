package stage

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// The test's output is uploaded in three parts.
const (
	outputContent = "0123456789"
	testPartBytes = 4
)

// A fakeDispatcher serves a multipart upload, as both the dispatcher and S3. It drops
// the connection of the first request to finish the upload, and rejects the retry.
type fakeDispatcher struct {
	// errorCode and errorBody make up the rejection. An empty code sends no header.
	errorCode string
	errorBody string

	// object is what the destination holds afterwards. If it is nil, there is nothing.
	object *wire.Entry

	finishCalls atomic.Int32
	aborted     atomic.Bool
}

func (d *fakeDispatcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		w.Header().Set("ETag", `"part"`)
		return
	}

	reply := json.NewEncoder(w)
	switch wire.Verb(path.Base(r.URL.Path)) {
	case wire.Begin:
		_ = reply.Encode("upload-1")
	case wire.SignWrite:
		_ = reply.Encode("http://" + r.Host + "/bucket/out")
	case wire.Finish:
		if d.finishCalls.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		if d.errorCode != "" {
			w.Header().Set(wire.ErrorCodeHeader, d.errorCode)
		}
		http.Error(w, d.errorBody, http.StatusUnprocessableEntity)
	case wire.List:
		if d.object == nil {
			http.NotFound(w, r)
			return
		}
		_ = reply.Encode([]wire.Entry{*d.object})
	case wire.Abort:
		d.aborted.Store(true)
	default:
		http.Error(w, "unexpected verb", http.StatusBadRequest)
	}
}

// newAreaWithOutput returns an area that holds one output, to be stored in S3 through the given dispatcher.
func newAreaWithOutput(t *testing.T, dispatcher http.Handler) *Area {
	t.Helper()
	server := httptest.NewServer(dispatcher)
	t.Cleanup(server.Close)

	files := &wire.Files{Outputs: []container.Output{{Path: "/out", URL: "s3://bucket/out"}}}
	area, err := New(filepath.Join(t.TempDir(), "scratch"), t.TempDir(), files, Dispatcher{
		Client:        func() (*http.Client, string, error) { return server.Client(), server.URL, nil },
		Connection:    context.Background,
		Attempt:       wire.Attempt{Container: 1, Number: 1},
		OutageTimeout: time.Minute,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = area.Close() })
	area.partBytes = testPartBytes
	area.retryDelay = time.Millisecond

	if err := os.WriteFile(area.HostPath("/out"), []byte(outputContent), 0o600); err != nil {
		t.Fatal(err)
	}
	return area
}

// When the response to a finished upload is lost, the retry fails. The output counts
// as stored only if the error's code is NoSuchUpload and the object is really there.
func TestFinishingAnUploadAfterALostResponse(t *testing.T) {
	const noSuchUploadBody = "s3://bucket: NoSuchUpload: The specified upload does not exist."
	size := int64(len(outputContent))
	complete := &wire.Entry{Size: size, Version: `"abc-3"`}

	tests := map[string]struct {
		errorCode  string
		errorBody  string
		object     *wire.Entry
		wantStored bool
	}{
		"the header has the code, whatever the message says": {
			errorCode:  "NoSuchUpload",
			errorBody:  "der Upload existiert nicht",
			object:     complete,
			wantStored: true,
		},
		"an older dispatcher sends no header": {
			errorBody:  noSuchUploadBody,
			object:     complete,
			wantStored: true,
		},
		"the header takes precedence over the message": {
			errorCode: "AccessDenied",
			errorBody: noSuchUploadBody,
			object:    complete,
		},
		"another error only mentions the code": {
			errorBody: "s3://bucket: AccessDenied: not authorized to write bucket/NoSuchUpload",
			object:    complete,
		},
		"there is no object": {
			errorCode: "NoSuchUpload",
			errorBody: noSuchUploadBody,
		},
		"the object has another size": {
			errorCode: "NoSuchUpload",
			errorBody: noSuchUploadBody,
			object:    &wire.Entry{Size: size + 1, Version: `"abc-3"`},
		},
		"the object has another number of parts": {
			errorCode: "NoSuchUpload",
			errorBody: noSuchUploadBody,
			object:    &wire.Entry{Size: size, Version: `"abc-13"`},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dispatcher := &fakeDispatcher{errorCode: test.errorCode, errorBody: test.errorBody, object: test.object}
			area := newAreaWithOutput(t, dispatcher)

			err := area.StoreOutputs(t.Context(), false)

			if stored := err == nil; stored != test.wantStored {
				t.Fatalf("stored is %t (%v), want %t", stored, err, test.wantStored)
			}
			if err != nil && !strings.Contains(err.Error(), test.errorBody) {
				t.Errorf("the error is %q, want it to include %q", err, test.errorBody)
			}
			if recorded := len(area.Record().Stored) == 1; recorded != test.wantStored {
				t.Errorf("the record lists %v", area.Record().Stored)
			}
			if aborted := dispatcher.aborted.Load(); aborted == test.wantStored {
				t.Errorf("aborted is %t, but only a failed upload should be aborted", aborted)
			}
			if calls := dispatcher.finishCalls.Load(); calls != 2 {
				t.Errorf("got %d requests to finish the upload, want 2", calls)
			}
		})
	}
}
