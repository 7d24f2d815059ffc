package container

// Measured is what one attempt of a container really used, as opposed to the [Resources] that it reserved.
type Measured struct {
	// CPUSeconds is the processor time of all its processes, in user and in system mode.
	CPUSeconds float64 `json:"cpu_seconds"`

	// PeakMemoryBytes is the most memory that its processes needed at once. It leaves out
	// the kernel's cache of the files that they read and wrote.
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

// PeakMemory returns PeakMemoryBytes as a size, which can be printed or compared with [Resources.Memory].
func (m Measured) PeakMemory() Bytes { return Bytes(m.PeakMemoryBytes) }
