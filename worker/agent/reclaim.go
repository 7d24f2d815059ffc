package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
)

// noticePause is how often the spot notice is asked for. It comes two minutes ahead.
const noticePause = 2 * time.Second

// newMetadata returns a client of the EC2 metadata service at a URL, or nil for no URL.
func newMetadata(url string) *imds.Client {
	if url == "" {
		return nil
	}
	direct := &http.Client{Transport: &http.Transport{}, Timeout: noticePause} // a proxy would answer for its own machine
	return imds.New(imds.Options{Endpoint: url, HTTPClient: direct, ClientEnableState: imds.ClientEnabled})
}

// watchForReclaim returns once the cloud has said when it will take this node back, or ctx ends.
func (a *agent) watchForReclaim(ctx context.Context, metadata *imds.Client) {
	for {
		if at, ok := readNotice(ctx, metadata); ok {
			a.Log.Warn("the cloud is taking this node back", "at", at)
			a.change(func() { a.reclaim = at })
			return
		}
		if sleep(ctx, noticePause) != nil {
			return
		}
	}
}

// readNotice finds none while the item is a 404, as it always is on demand.
func readNotice(ctx context.Context, metadata *imds.Client) (time.Time, bool) {
	item, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: "spot/instance-action"})
	if err != nil {
		return time.Time{}, false
	}
	defer item.Content.Close()
	var notice struct {
		Time time.Time `json:"time"`
	}
	err = json.NewDecoder(item.Content).Decode(&notice)
	return notice.Time, err == nil && !notice.Time.IsZero()
}
