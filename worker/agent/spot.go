package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
)

const (
	// spotPollInterval is how often the agent checks for a spot interruption
	// notice. EC2 posts one only two minutes before it terminates the instance.
	spotPollInterval = 2 * time.Second

	metadataTimeout = 2 * time.Second
)

// newMetadataClient returns a client of EC2's instance metadata service, or nil if url is empty.
func newMetadataClient(url string) *imds.Client {
	if url == "" {
		return nil
	}

	// The default transport obeys HTTP_PROXY, and a proxy would return its own machine's metadata.
	direct := &http.Client{Transport: &http.Transport{}, Timeout: metadataTimeout}
	return imds.New(imds.Options{Endpoint: url, HTTPClient: direct, ClientEnableState: imds.ClientEnabled})
}

// watchSpotNotice polls for a spot interruption notice, until there is one or ctx is cancelled.
func (a *agent) watchSpotNotice(ctx context.Context) {
	for {
		if reclaimAt, ok := readSpotNotice(ctx, a.metadata); ok {
			a.log.Warn("the cloud will reclaim this spot node", "at", reclaimAt)
			a.update(func() { a.handleSpotNotice(reclaimAt) })
			return
		}
		if err := sleep(ctx, spotPollInterval); err != nil {
			return
		}
	}
}

// handleSpotNotice passes a notice on to the dispatcher, and stops every attempt. The dispatcher orders
// the same, but it may be out of reach until the node is gone. The caller must hold a.mu.
func (a *agent) handleSpotNotice(reclaimAt time.Time) {
	a.reclaimAt = reclaimAt
	for _, at := range a.attempts {
		at.stop(errStopped)
	}
}

// readSpotNotice returns when EC2 will terminate the instance, if it has given notice.
// An error counts as no notice: the service answers 404 until there is one, and
// always does so on an on-demand instance.
func readSpotNotice(ctx context.Context, metadata *imds.Client) (time.Time, bool) {
	response, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: "spot/instance-action"})
	if err != nil {
		return time.Time{}, false
	}
	defer response.Content.Close()

	var notice struct {
		Time time.Time `json:"time"`
	}
	if err := json.NewDecoder(response.Content).Decode(&notice); err != nil {
		return time.Time{}, false
	}
	return notice.Time, !notice.Time.IsZero()
}
