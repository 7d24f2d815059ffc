package frame

// A Spec says what a session runs. None of its strings may contain a zero byte.
type Spec struct {
	// Command is the program and its arguments.
	Command []string

	// Env holds NAME=value pairs, which are added to the container's own.
	Env []string

	// Terminal is the first size of the command's terminal. If it is nil, the command gets pipes.
	Terminal *Size
}

// A spec is encoded as a byte that is 1 if there is a terminal, the terminal's size, and then the
// strings. Each string comes after one of these tags, and ends with a zero byte. Unknown tags are skipped.
const (
	tagArgument = 'a'
	tagVariable = 'e'
)

// Frame returns a [Start] frame.
func (s Spec) Frame() Frame {
	data := make([]byte, 1+sizeBytes)
	if s.Terminal != nil {
		data[0] = 1
		copy(data[1:], s.Terminal.Frame().Data)
	}
	data = appendStrings(data, tagArgument, s.Command)
	data = appendStrings(data, tagVariable, s.Env)
	return Frame{Kind: Start, Data: data}
}

func appendStrings(data []byte, tag byte, values []string) []byte {
	for _, value := range values {
		data = append(data, tag)
		data = append(data, value...)
		data = append(data, 0)
	}
	return data
}

// ParseSpec returns the spec in a [Start] frame, or false for any other frame.
func ParseSpec(f Frame) (spec Spec, ok bool) {
	const headerBytes = 1 + sizeBytes
	if f.Kind != Start || len(f.Data) < headerBytes {
		return Spec{}, false
	}
	if f.Data[0] == 1 {
		size, _ := ParseSize(f.Data[1:headerBytes])
		spec.Terminal = &size
	}

	begin := headerBytes
	for end := begin; end < len(f.Data); end++ {
		if f.Data[end] != 0 {
			continue
		}
		switch f.Data[begin] {
		case tagArgument:
			spec.Command = append(spec.Command, string(f.Data[begin+1:end]))
		case tagVariable:
			spec.Env = append(spec.Env, string(f.Data[begin+1:end]))
		}
		begin = end + 1
	}
	return spec, len(spec.Command) > 0
}
