package wire

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// FilesPath is the route through which a node reaches the inputs and outputs of
// an attempt that it is running. A request is a POST to FilesPath, followed by the
// attempt and a [Verb], with the node's key as its bearer token:
//
//	POST /api/v1/agent/files/c-12.1/read?url=/data/in&name=a.txt
//
// The query parameter "url" is one of the job's URLs. If that URL is a folder,
// "name" selects a file inside it.
//
// The body of an error response is a message for users. Its status tells the node
// what to do: retry a few times after 502, wait for the dispatcher after 503 or
// 504, and give up after any other.
const FilesPath = Path + "/files/"

// ErrorCodeHeader is an optional header of an error response from [FilesPath]. If
// S3 rejected the request, the header holds S3's error code, such as "NoSuchUpload".
//
// Older dispatchers do not send it and older agents do not read it. Both rely on
// the body, which must therefore keep the form "s3://bucket: code: message".
const ErrorCodeHeader = "Berth-Error-Code"

// A Verb is an operation that a node can request at [FilesPath].
type Verb string

// List works on both file systems and S3. It returns a JSON array of [Entry]. The
// first entry describes the URL itself, and the rest describe a folder's contents.
const List Verb = "list"

// These verbs work on the dispatcher's file system. The data passes through the dispatcher.
const (
	// Read returns a file, or the part of it that the Range header selects.
	Read Verb = "read"

	// Write stores the request's body as a file. The file is executable if the
	// query parameter "executable" is present. The optional parameter "modified"
	// is its modification time, in the format of RFC 3339.
	Write Verb = "write"

	// MakeFolder creates a folder and its parents.
	MakeFolder Verb = "folder"
)

// These verbs work on S3. The dispatcher only signs requests, so the data travels
// directly between the node and S3, and the node needs no credentials.
const (
	// SignRead returns a presigned URL from which to GET the object.
	SignRead Verb = "sign-read"

	// SignWrite returns a presigned URL to which to PUT the object. With the query
	// parameters "upload" and "part", the URL is for one part of a multipart upload.
	// The optional parameter "md5" is the Content-MD5 header that the PUT will have.
	SignWrite Verb = "sign-write"

	// Begin starts a multipart upload and returns its ID. The optional query
	// parameter "type" is the object's media type.
	Begin Verb = "begin"

	// Finish completes the multipart upload that the query parameter "upload"
	// names. The request's body is a JSON array of the parts' ETags, in order.
	Finish Verb = "finish"

	// Abort discards the multipart upload that the query parameter "upload" names.
	Abort Verb = "abort"
)

// An Entry describes one file or folder in the response to [List].
type Entry struct {
	// Name is relative to the URL that was listed. It is empty for the URL itself.
	Name string `json:"name,omitzero"`

	Folder bool `json:"folder,omitzero"`

	// Size is in bytes.
	Size int64 `json:"size,omitzero"`

	// Version is an ETag, which changes whenever the file does.
	Version string `json:"version,omitzero"`

	// Stamp is set for a file on a file system if any later change to the file will change it, even
	// one that keeps the size and the modification time. A node caches only the files that have
	// one. A file that was written a moment ago has none, and older dispatchers send none.
	Stamp string `json:"stamp,omitzero"`

	// Modified is the modification time, and Mode holds the permission bits. Each
	// is zero if the storage has none. Older dispatchers leave them out.
	Modified time.Time `json:"modified,omitzero"`
	Mode     uint32    `json:"mode,omitzero"`
}

// Files is the part of a [Job] that the node needs to fetch inputs and store outputs.
type Files struct {
	Inputs  []container.Input  `json:"inputs,omitempty"`
	Outputs []container.Output `json:"outputs,omitempty"`
	Volumes []string           `json:"volumes,omitempty"`

	// A node reaches web URLs and shared file systems without the dispatcher's
	// help. The remaining fields let it enforce the dispatcher's access rules there.

	// Owner is the user who submitted the container.
	Owner string `json:"owner"`

	// Allow is the setting storage.allow: the locations that jobs may name.
	Allow []string `json:"allow,omitempty"`

	// Shared is the setting storage.shared: the folders that nodes may have mounted.
	Shared []string `json:"shared,omitempty"`

	// Private is the dispatcher's state folder, which no job may read or write.
	Private string `json:"private"`
}

// A Record holds the details of an attempt whose job has [Files].
type Record struct {
	// Executors has one entry for each executor that ended with an exit status, in order.
	Executors []ExecutorRecord `json:"executors,omitempty"`

	// Inputs and Outputs say whether each of the job's inputs and outputs turned
	// out to be a file or a folder. They are in the same order as in [Files].
	Inputs  []Kind `json:"inputs,omitempty"`
	Outputs []Kind `json:"outputs,omitempty"`

	// Stored lists the output files that were stored, sorted by URL.
	Stored []StoredFile `json:"stored,omitempty"`

	// Warnings describes problems that did not fail the attempt, such as a skipped output.
	Warnings []string `json:"warnings,omitempty"`
}

// A Kind says whether an input or output is a file or a folder. It is empty if that is unknown.
type Kind string

// The kinds of input and output.
const (
	File   Kind = "file"
	Folder Kind = "folder"
)

// An ExecutorRecord describes how one executor ran.
type ExecutorRecord struct {
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended"`
	ExitCode int       `json:"exit_code"`

	// Stdout and Stderr hold only the end of each stream.
	Stdout string `json:"stdout,omitzero"`
	Stderr string `json:"stderr,omitzero"`
}

// A StoredFile describes one output file that was stored.
type StoredFile struct {
	// Path is where the container saw the file.
	Path string `json:"path"`

	// URL is where the file was stored.
	URL string `json:"url"`

	// Size is in bytes.
	Size int64 `json:"size"`
}
