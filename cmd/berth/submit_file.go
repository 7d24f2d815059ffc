package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// readSubmission reads the requests in a file, or in standard input if file is "-".
// It returns them as the JSON of an api.Submission. indexes is the value of --indexes, if any.
func readSubmission(file string, indexes []int) ([]byte, error) {
	var text []byte
	var err error
	if file == "-" {
		file = "standard input"
		text, err = io.ReadAll(os.Stdin)
	} else {
		text, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}

	var submission []byte
	extension := strings.ToLower(filepath.Ext(file))
	if indexes == nil {
		submission, err = encodeRequests(text, extension, func(*container.Request) {})
	} else {
		submission, err = encodeChosenIndexes(text, extension, indexes)
	}
	if err != nil {
		return nil, errorInFile(file, err)
	}
	return submission, nil
}

// encodeRequests encodes each request as soon as it is decoded. A request can take
// thirty times as much memory as its text, and there may be a million.
// It calls edit with each request first.
func encodeRequests(text []byte, extension string, edit func(*container.Request)) ([]byte, error) {
	documents, err := parseDocuments(text, extension)
	if err != nil {
		return nil, err
	}

	submission := bytes.NewBufferString(`{"containers":[`)
	count := 0
	var encodeErr error
	add := func(request *container.Request) {
		edit(request)
		encoded, err := json.Marshal(request)
		encodeErr = cmp.Or(encodeErr, err)
		if count > 0 {
			submission.WriteByte(',')
		}
		submission.Write(encoded)
		count++
	}
	for _, value := range documents {
		if err := decodeRequests(value, add); err != nil {
			return nil, err
		}
	}

	if count == 0 {
		return nil, errors.New(`there is no request in it; write one such as {"command": ["echo", "hello"]}`)
	}
	submission.WriteString("]}")
	return submission.Bytes(), encodeErr
}

// decodeRequests calls each with the requests of one document, which is a list of
// requests, an object with such a list under "containers", or a single request.
// [document.Decode] can store a list in a function, by calling it with each item.
func decodeRequests(value *document.Value, each func(*container.Request)) error {
	switch {
	case value.IsList():
		return document.Decode(value, &each)
	case value.Has("containers"):
		submission := struct {
			Containers func(*container.Request) `json:"containers"`
		}{each}
		return document.Decode(value, &submission)
	default:
		var request container.Request
		if err := document.Decode(value, &request); err != nil {
			return err
		}
		each(&request)
		return nil
	}
}

// parseDocuments parses text as JSON if it can. Otherwise it tries YAML, unless
// the file's extension says that it is JSON.
func parseDocuments(text []byte, extension string) ([]*document.Value, error) {
	documents, jsonErr := document.ParseJSON(text)
	if jsonErr == nil || strings.Contains(extension, "json") {
		return documents, jsonErr
	}

	documents, yamlErr := document.ParseYAML(text)
	if yamlErr == nil {
		return documents, nil
	}

	// The text is neither. The useful error is that of the format that was intended.
	hasYAMLExtension := strings.HasPrefix(extension, ".y")
	if looksLikeJSON(text) && !hasYAMLExtension {
		return nil, jsonErr
	}
	return nil, yamlErr
}

// looksLikeJSON reports whether text starts with an object or a list of objects.
func looksLikeJSON(text []byte) bool {
	const byteOrderMark = "\ufeff"
	rest := bytes.TrimLeft(text, byteOrderMark+" \t\r\n[")
	return bytes.HasPrefix(rest, []byte("{"))
}
