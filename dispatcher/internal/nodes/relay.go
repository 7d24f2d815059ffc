// Package nodes serves [wire.FilesPath]: it lets a node reach the storage of
// the owners whose attempts it is running, and nothing else.
package nodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// mostTags bounds the body that lists an upload's parts.
const mostTags = 4 << 20

// A Relay answers with a status that says what the node is to do: try again
// for a while after a 502, for long after a 503, and not at all after a 4xx.
type Relay struct {
	Store   *store.Store
	Storage *storage.Access
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	attempt, _ := wire.ParseAttempt(req.PathValue("attempt")) // one that is malformed is not found
	owner, err := r.Store.OwnerOf(req.Context(), attempt, strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "))
	if errors.Is(err, store.ErrNotFound) {
		http.Error(w, "that attempt is not under way on a node with that key", http.StatusUnauthorized)
		return
	}
	if err != nil {
		http.Error(w, "the dispatcher cannot use its database just now", http.StatusServiceUnavailable)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // a node's file may take any time; a failure shows when it is read
	query := req.URL.Query()
	l, err := r.Storage.Locate(owner, query.Get("url"))
	if err == nil {
		l, err = l.Join(query.Get("name"))
	}
	if err == nil {
		err = r.serve(w, req, attempt, l)
	}
	switch {
	case err == nil:
	case req.Context().Err() != nil: // this dispatcher is stopping
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, "it does not exist", http.StatusNotFound)
	case errors.Is(err, storage.ErrUnavailable), errors.Is(err, io.ErrUnexpectedEOF):
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

func (r *Relay) serve(w http.ResponseWriter, req *http.Request, attempt wire.Attempt, l storage.Location) error {
	switch verb := wire.Verb(req.PathValue("verb")); {
	case verb == wire.List:
		entries, err := r.Storage.List(req.Context(), l)
		return answer(w, entries, err)
	case l.Bucket != "":
		return r.serveObject(w, req, verb, l)
	case verb == wire.Read:
		file, info, err := r.Storage.Read(l)
		if err != nil {
			return err
		}
		defer file.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("ETag", storage.Version(info))
		http.ServeContent(w, req, "", time.Time{}, file)
		return nil
	case verb == wire.Write:
		return r.Storage.Write(l, attempt.Container.String(), req.Body, req.URL.Query().Has("executable"))
	case verb == wire.MakeFolder:
		return r.Storage.MakeFolder(l)
	default:
		return fmt.Errorf("%q cannot be asked of a file", verb)
	}
}

func (r *Relay) serveObject(w http.ResponseWriter, req *http.Request, verb wire.Verb, l storage.Location) error {
	ctx, upload := req.Context(), req.URL.Query().Get("upload")
	switch verb {
	case wire.SignRead:
		url, err := r.Storage.SignRead(ctx, l)
		return answer(w, url, err)
	case wire.SignWrite:
		part, _ := strconv.ParseInt(req.URL.Query().Get("part"), 10, 32) // S3 refuses a bad one
		url, err := r.Storage.SignWrite(ctx, l, upload, int32(part))
		return answer(w, url, err)
	case wire.Begin:
		upload, err := r.Storage.BeginUpload(ctx, l)
		return answer(w, upload, err)
	case wire.Finish:
		var tags []string
		if err := json.NewDecoder(io.LimitReader(req.Body, mostTags)).Decode(&tags); err != nil {
			return err
		}
		return r.Storage.FinishUpload(ctx, l, upload, tags)
	case wire.Abort:
		return r.Storage.AbortUpload(ctx, l, upload)
	default:
		return fmt.Errorf("%q cannot be asked of an object", verb)
	}
}

func answer[T any](w http.ResponseWriter, value T, err error) error {
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // a node that is cut off asks again
	}
	return err
}
