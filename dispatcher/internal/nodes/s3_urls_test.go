package nodes

import (
	"slices"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestAnOlderAgentIsGivenS3URLs(t *testing.T) {
	const host = "https://b.s3.amazonaws.com"
	submitted := []container.Input{{URL: host + "/a%20b"}, {URL: host + "/web/k"}, {URL: "/data/x"}}
	files := &wire.Files{
		Allow:   []string{"s3://b", host + "/web", "/data"},
		Inputs:  submitted,
		Outputs: []container.Output{{URL: host + "/web/out/"}},
	}

	useS3Scheme(files)

	want := []container.Input{{URL: "s3://b/a b"}, {URL: host + "/web/k"}, {URL: "/data/x"}}
	if !slices.Equal(files.Inputs, want) || files.Outputs[0].URL != "s3://b/web/out/" {
		t.Errorf("got the inputs %v and the outputs %v", files.Inputs, files.Outputs)
	}
	if submitted[0].URL != host+"/a%20b" {
		t.Error("the request itself was changed")
	}
}
