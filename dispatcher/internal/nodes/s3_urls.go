package nodes

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// useS3Scheme rewrites the HTTPS URLs of S3 as s3:// URLs, for an agent that would take them for
// web pages. It leaves an input that the agent may download as a web page. files may be nil.
func useS3Scheme(files *wire.Files) {
	if files == nil {
		return
	}
	const noRegion = "" // Only names are checked here, so S3 is never called.
	access := storage.New(files.Allow, noRegion)
	rewrite := func(url string) string {
		object, err := access.Locate(files.Owner, url)
		if err != nil || !storage.IsWeb(url) {
			return url
		}
		return "s3://" + object.Bucket + "/" + object.Path
	}

	// The slices are copied, because they may be those of a cached request that other agents get too.
	files.Inputs = slices.Clone(files.Inputs)
	for i, input := range files.Inputs {
		if storage.IsWeb(input.URL) && access.CheckWeb(files.Owner, input.URL) != nil {
			files.Inputs[i].URL = rewrite(input.URL)
		}
	}
	files.Outputs = slices.Clone(files.Outputs)
	for i, output := range files.Outputs {
		files.Outputs[i].URL = rewrite(output.URL)
	}
}
