package storage

import (
	"mime"
	"path"
	"strings"
)

// ContentType returns the media type that "aws s3 cp" gives to a file of this name, or "" if it
// gives none. Like that command, it looks through the suffix of a compressed file: the type of
// "a.csv.gz" is text/csv, and "a.gz" has none.
func ContentType(name string) string {
	extension := path.Ext(name)
	switch extension {
	case ".gz", ".bz2", ".xz", ".br", ".Z":
		extension = path.Ext(strings.TrimSuffix(name, extension))
	}

	// Package mime knows the rest, but these only on a machine that has a table of types.
	switch strings.ToLower(extension) {
	case ".tar", ".tgz", ".tbz2", ".txz":
		return "application/x-tar"
	case ".tsv":
		return "text/tab-separated-values"
	case ".md":
		return "text/markdown"
	case ".py":
		return "text/x-python"
	case ".nc":
		return "application/x-netcdf"
	case ".h5":
		return "application/x-hdf5"
	case ".xml":
		return "application/xml"
	case ".svgz":
		return "image/svg+xml"
	}

	// Package mime adds a charset, which would be a claim about content that nobody has read.
	mediaType, _, _ := strings.Cut(mime.TypeByExtension(extension), ";")
	return mediaType
}
