package wire

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// FilesPath is where a node reaches, through its dispatcher, the files of an
// attempt that it is running: FilesPath + "c-12.1/" + a [Verb]. The node's key
// is its bearer token. The parameter "url" is a URL of the job, and "name" a
// file within it, if it is a folder.
const FilesPath = Path + "/files/"

// A Verb is something that a node asks of its dispatcher's storage.
type Verb string

// The verbs. The dispatcher carries the bytes of a file. For an S3 object it
// only signs requests, so nodes need no credentials and the bytes go straight.
const (
	List       Verb = "list"   // → a list of [Entry]
	Read       Verb = "read"   // → the file, or the Range of it that is asked for
	Write      Verb = "write"  // the body is the file; "executable" if it is
	MakeFolder Verb = "folder" // of a file system
	SignRead   Verb = "sign-read"
	SignWrite  Verb = "sign-write" // → a URL to PUT the object to, or "part" of an "upload"
	Begin      Verb = "begin"      // → the id of an upload in parts
	Finish     Verb = "finish"     // an "upload"; the body lists the ETag of each part
	Abort      Verb = "abort"      // an "upload"
)

// An Entry is a file or a folder that a URL stands for, or holds.
type Entry struct {
	Name    string `json:"name,omitzero"` // within the URL; empty for the URL itself
	Folder  bool   `json:"folder,omitzero"`
	Size    int64  `json:"size,omitzero"`
	Version string `json:"version,omitzero"` // an ETag
}

// Files is the part of a [Job] that staging needs.
type Files struct {
	Inputs  []container.Input  `json:"inputs,omitempty"`
	Outputs []container.Output `json:"outputs,omitempty"`
	Volumes []string           `json:"volumes,omitempty"`

	// The node holds the owner to these where it reaches storage by itself.
	Owner   string   `json:"owner"`
	Allow   []string `json:"allow,omitempty"`
	Shared  []string `json:"shared,omitempty"`
	Private string   `json:"private"` // the dispatcher's state folder
}

// A Record is the detail of an attempt that has [Files].
type Record struct {
	Executors []ExecutorRecord `json:"executors,omitempty"` // those that were tried
	Inputs    []Kind           `json:"inputs,omitempty"`    // what each turned out to be
	Outputs   []Kind           `json:"outputs,omitempty"`
	Stored    []StoredFile     `json:"stored,omitempty"`
	Warnings  []string         `json:"warnings,omitempty"`
}

// A Kind is what an input or an output is. It is empty if that is not known.
type Kind string

// The kinds.
const (
	File   Kind = "file"
	Folder Kind = "folder"
)

// An ExecutorRecord is how one executor went.
type ExecutorRecord struct {
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended"`
	ExitCode int       `json:"exit_code"`
	Stdout   string    `json:"stdout,omitzero"` // the end of it
	Stderr   string    `json:"stderr,omitzero"`
}

// A StoredFile is one file of an output.
type StoredFile struct {
	Path string `json:"path"`
	URL  string `json:"url"`
	Size int64  `json:"size"`
}
