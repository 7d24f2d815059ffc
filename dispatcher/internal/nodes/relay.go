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

	"github.com/berth-dispatch/berth/dispatcher/internal/awsrole"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// maxPartListBytes limits the body that lists the parts of an upload to S3.
const maxPartListBytes = 4 << 20

// A Relay serves [wire.FilesPath], through which nodes fetch inputs and deliver
// outputs. Nodes need no credentials for storage. A file passes through the
// dispatcher, and for an S3 object the node is given a signed URL.
//
// A node can reach only the storage of the owners whose attempts it is running.
// The relay needs no loop, so a follower serves it too.
//
// The status of a failure tells the agent what to do:
//
//	502  the storage is unavailable: retry for a short while
//	503  the dispatcher is unavailable: retry for much longer
//	4xx  do not retry
type Relay struct {
	Store   *store.Store
	Storage *storage.Access
	Roles   *awsrole.Roles
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	attempt, _ := wire.ParseAttempt(req.PathValue("attempt")) // a malformed one is simply not found
	nodeKey := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	owner, err := r.Store.AttemptOwner(req.Context(), attempt, nodeKey)
	if errors.Is(err, store.ErrNotFound) {
		http.Error(w, "that attempt is not under way on a node with that key", http.StatusUnauthorized)
		return
	}
	if err != nil {
		http.Error(w, "the dispatcher cannot use its database right now", http.StatusServiceUnavailable)
		return
	}

	if isRoleVerb(wire.Verb(req.PathValue("verb"))) {
		r.serveRole(w, req, attempt, owner)
		return
	}

	// An upload may take any length of time. If the deadline cannot be lifted, reading the body will say so.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	if err := r.serve(w, req, attempt, owner); err != nil {
		writeError(w, req, err)
	}
}

func writeError(w http.ResponseWriter, req *http.Request, err error) {
	var refusedByS3 interface{ ErrorCode() string }
	if errors.As(err, &refusedByS3) {
		w.Header().Set(wire.ErrorCodeHeader, refusedByS3.ErrorCode())
	}

	switch {
	case req.Context().Err() != nil: // this dispatcher is stopping
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, awsrole.ErrUnavailable): // finished work must outlast an outage of STS
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, "it does not exist", http.StatusNotFound)
	case errors.Is(err, storage.ErrUnavailable), errors.Is(err, io.ErrUnexpectedEOF):
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

// serve carries out a request with the owner's access to storage.
func (r *Relay) serve(w http.ResponseWriter, req *http.Request, attempt wire.Attempt, owner string) error {
	query := req.URL.Query()
	base, err := r.Storage.Locate(owner, query.Get("url"))
	if err != nil {
		return err
	}
	location, err := base.Join(query.Get("name"))
	if err != nil {
		return err
	}

	verb := wire.Verb(req.PathValue("verb"))
	switch {
	case verb == wire.List:
		entries, err := r.Storage.List(req.Context(), location)
		return writeResult(w, entries, err)
	case location.Bucket != "":
		return r.serveObject(w, req, verb, location)
	case verb == wire.Read:
		return r.sendFile(w, req, location)
	case verb == wire.Write:
		modified, _ := time.Parse(time.RFC3339Nano, query.Get("modified")) // older agents send none
		attributes := storage.Attributes{Executable: query.Has("executable"), Modified: modified}
		return r.Storage.Store(req.Context(), location, attempt.Container.String(), req.Body, attributes)
	case verb == wire.MakeFolder:
		return r.Storage.Do(req.Context(), location, func() error { return r.Storage.MakeFolder(location) })
	default:
		return fmt.Errorf("%q is not an operation on a file", verb)
	}
}

// sendFile serves a file with an ETag, so that an agent can download it in parts
// and still notice if the file has changed. If it changes midway, the response is cut short.
func (r *Relay) sendFile(w http.ResponseWriter, req *http.Request, location storage.Location) error {
	file, info, err := r.Storage.ReadVersion(req.Context(), location)
	if err != nil {
		return err
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("ETag", storage.Version(info))
	http.ServeContent(w, req, "", time.Time{}, file)
	return nil
}

// serveObject signs URLs for an S3 object, and begins and ends its multipart uploads.
func (r *Relay) serveObject(w http.ResponseWriter, req *http.Request, verb wire.Verb, object storage.Location) error {
	ctx := req.Context()
	query := req.URL.Query()
	uploadID := query.Get("upload")
	switch verb {
	case wire.SignRead:
		url, err := r.Storage.SignRead(ctx, object)
		return writeResult(w, url, err)
	case wire.SignWrite:
		part, _ := strconv.ParseInt(query.Get("part"), 10, 32) // S3 itself refuses a bad number
		url, err := r.Storage.SignCheckedWrite(ctx, object, uploadID, int32(part), query.Get("md5"))
		return writeResult(w, url, err)
	case wire.Begin:
		newUploadID, err := r.Storage.BeginUploadAs(ctx, object, query.Get("type"))
		return writeResult(w, newUploadID, err)
	case wire.Finish:
		var partTags []string
		if err := json.NewDecoder(io.LimitReader(req.Body, maxPartListBytes)).Decode(&partTags); err != nil {
			return err
		}
		return r.Storage.FinishUpload(ctx, object, uploadID, partTags)
	case wire.Abort:
		return r.Storage.AbortUpload(ctx, object, uploadID)
	default:
		return fmt.Errorf("%q is not an operation on an S3 object", verb)
	}
}

// writeResult sends a value as JSON. If err is not nil, it returns that instead.
func writeResult[T any](w http.ResponseWriter, value T, err error) error {
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // an agent that loses the connection asks again
	return nil
}
