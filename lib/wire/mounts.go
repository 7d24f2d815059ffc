package wire

// A Mount shows one of the node's folders to a job. The agent starts
// nothing unless the folder is there, and otherwise reports [MountMissing].
type Mount struct {
	// Name is the folder's name in the settings, for messages.
	Name string `json:"name"`

	// Source is the folder's path on the node, and Target is its path in the container.
	Source string `json:"source"`
	Target string `json:"target"`

	Writable bool `json:"writable,omitzero"`

	// MayBeEmpty accepts an empty folder on the node's root file system. On a
	// cloud's node, that is what a file system leaves when it fails to mount.
	MayBeEmpty bool `json:"may_be_empty,omitzero"`
}

// Folders is what an agent knows of the folders that jobs have asked to mount.
type Folders struct {
	// Missing lists those that the node lacks at present. The agent keeps looking for them.
	Missing []MissingFolder `json:"missing,omitempty"`
}

// A MissingFolder is the source of a [Mount] that the node cannot provide.
type MissingFolder struct {
	Path string `json:"path"`

	// Problem completes a sentence that begins with the path, as in "does not exist".
	Problem string `json:"problem"`
}

// MountMissing means that nothing was started, because the node lacks the folder of a [Mount].
// It leads to a new attempt. [Report.Folders] comes first, so that the attempt goes to another node.
const MountMissing Ending = "mount_missing"
