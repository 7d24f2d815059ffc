// Package client is a Go client of berth's HTTP API.
//
// A refusal by the dispatcher is returned as an [*api.Problem].
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Client talks to one dispatcher. It is safe for concurrent use.
type Client struct {
	// HTTP makes the requests. It should have no Timeout, which would cut off Follow.
	HTTP *http.Client

	url, token string
	reached    atomic.Bool // the dispatcher has answered at some time
}

// New returns a client of the dispatcher at a URL such as http://127.0.0.1:9280.
func New(baseURL, token string) *Client {
	return &Client{HTTP: http.DefaultClient, url: strings.TrimSuffix(baseURL, "/"), token: token}
}

// Submit submits the requests, all or none.
func (c *Client) Submit(ctx context.Context, requests ...container.Request) (api.Submitted, error) {
	return c.SubmitOnce(ctx, "", requests...)
}

// SubmitOnce is Submit with an idempotency key: repeating it submits nothing
// more, and returns the same ids.
func (c *Client) SubmitOnce(ctx context.Context, key string, requests ...container.Request) (api.Submitted, error) {
	header := http.Header{}
	if key != "" {
		header.Set("Idempotency-Key", key)
	}
	return post[api.Submitted](ctx, c, "/containers", header, api.Submission{Containers: requests})
}

// Container returns one container.
func (c *Client) Container(ctx context.Context, id container.ID) (api.Container, error) {
	return get[api.Container](ctx, c, "/containers/"+id.String(), nil)
}

// Containers returns one page of the containers that match.
func (c *Client) Containers(ctx context.Context, f api.Filter, p api.Paging) (api.Containers, error) {
	return get[api.Containers](ctx, c, "/containers", filtered(f, p))
}

func filtered(f api.Filter, p api.Paging) url.Values {
	q := paged(p)
	if f.First != 0 {
		q.Set("first", f.First.String())
	}
	if f.Last != 0 {
		q.Set("last", f.Last.String())
	}
	for _, state := range f.States {
		q.Add("state", string(state))
	}
	for name, value := range f.Labels {
		q.Add("label", name+"="+value)
	}
	if f.Group != 0 {
		q.Set("group", f.Group.String())
	}
	for _, name := range f.LabelNames {
		q.Add("has_label", name)
	}
	q.Set("name_prefix", f.NamePrefix)
	q.Set("owner", f.Owner)
	q.Set("ended_since", timeParam(f.EndedSince))
	return q
}

// Why tells a container's story up to a moment; the zero time is now.
func (c *Client) Why(ctx context.Context, id container.ID, at time.Time) (api.Why, error) {
	return get[api.Why](ctx, c, "/containers/"+id.String()+"/why", url.Values{"at": {timeParam(at)}})
}

// Cancel cancels the containers that match. One that is on a node ends once it has stopped.
func (c *Client) Cancel(ctx context.Context, match api.Change) (api.Changed, error) {
	return post[api.Changed](ctx, c, "/containers/cancel", nil, match)
}

// Hold keeps the waiting containers that match from starting.
func (c *Client) Hold(ctx context.Context, match api.Change) (api.Changed, error) {
	return post[api.Changed](ctx, c, "/containers/hold", nil, match)
}

// Release undoes Hold, and lets those that are not held start whatever they depend on.
func (c *Client) Release(ctx context.Context, match api.Change) (api.Changed, error) {
	return post[api.Changed](ctx, c, "/containers/release", nil, match)
}

// Prioritize gives match.Priority to the unfinished containers that match.
func (c *Client) Prioritize(ctx context.Context, match api.Change) (api.Changed, error) {
	return post[api.Changed](ctx, c, "/containers/prioritize", nil, match)
}

// Nodes returns the pool.
func (c *Client) Nodes(ctx context.Context) (api.Nodes, error) {
	return get[api.Nodes](ctx, c, "/nodes", nil)
}

// CommandNode holds, drains, resumes or terminates a node; verb is one of those four words.
func (c *Client) CommandNode(ctx context.Context, id container.NodeID, verb string) error {
	_, err := post[api.Changed](ctx, c, "/nodes/"+id.String()+"/"+url.PathEscape(verb), nil, struct{}{})
	return err
}

// Status returns queue against nodes.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return get[api.Status](ctx, c, "/status", nil)
}

// CreateToken makes a token. Its secret is never shown again.
func (c *Client) CreateToken(ctx context.Context, grant api.Grant) (api.Token, error) {
	return post[api.Token](ctx, c, "/tokens", nil, grant)
}

// Tokens returns the tokens that are in force.
func (c *Client) Tokens(ctx context.Context) (api.Tokens, error) {
	return get[api.Tokens](ctx, c, "/tokens", nil)
}

// RevokeToken ends the token with the given id.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	body, err := c.send(ctx, http.MethodDelete, "/tokens/"+url.PathEscape(id), nil, nil)
	if err != nil {
		return err
	}
	return body.Close()
}

func paged(p api.Paging) url.Values {
	q := url.Values{"cursor": {p.Cursor}}
	if p.Limit != 0 {
		q.Set("limit", strconv.Itoa(p.Limit))
	}
	return q
}

func timeParam(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func get[Reply any](ctx context.Context, c *Client, path string, q url.Values) (Reply, error) {
	return decode[Reply](c.send(ctx, http.MethodGet, withQuery(path, q), nil, nil))
}

// withQuery leaves out the parameters that are empty.
func withQuery(path string, q url.Values) string {
	if maps.DeleteFunc(q, func(_ string, values []string) bool { return values[0] == "" }); len(q) > 0 {
		path += "?" + q.Encode()
	}
	return path
}

func post[Reply, Body any](ctx context.Context, c *Client, path string, header http.Header, body Body) (reply Reply, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	return decode[Reply](c.send(ctx, http.MethodPost, path, header, data))
}

func decode[Reply any](body io.ReadCloser, err error) (Reply, error) {
	var reply Reply
	if err != nil {
		return reply, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	if err != nil {
		return reply, fmt.Errorf("reading the dispatcher's reply: %w", err)
	}
	return reply, nil
}

// send returns the body of a successful reply.
func (c *Client) send(ctx context.Context, method, path string, header http.Header, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.HTTP.Do(req)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		c.reached.Store(true)
		return response.Body, nil
	}
	problem, err := decode[api.Problem](response.Body, nil)
	if problem.Status = response.StatusCode; err != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s, and not as a berth dispatcher would", c.url, response.Status)
	}
	return nil, &problem
}
