// Package api defines the request and response bodies of berth's HTTP API. The
// dispatcher and package client both use these types, and the OpenAPI document is
// generated from them. docs/api.md lists the routes.
//
// In JSON, times are RFC 3339, ids are strings such as "c-12", and most fields that do
// not apply are left out. Later releases may add fields, so a client should ignore those
// that it does not know. Costs are estimates, from the prices that berth knew when it
// launched each node.
package api

// A Problem is the body of every error response, in the format of RFC 9457. It is also
// the error that package client returns when the dispatcher refuses a request.
type Problem struct {
	// Title is the name of the HTTP status, such as "Bad Request".
	Title string `json:"title"`

	// Status is the HTTP status code. After a 503 a write may have been stored all the
	// same, so repeat a submission only with an idempotency key.
	Status int `json:"status"`

	// Detail says what went wrong and how to fix it.
	Detail string `json:"detail"`

	// Field is the part of the request that is at fault, if there is one, such as
	// "containers[2].resources.memory".
	Field string `json:"field,omitzero"`
}

// Error returns the problem's Detail.
func (p *Problem) Error() string { return p.Detail }

// A Paging asks for one page of a listing. The zero value asks for the first page, at
// the default size.
type Paging struct {
	// Limit is the maximum number of items on the page. The default is 256, and the
	// maximum is 10,000. A page of large items has fewer, so only an empty NextCursor
	// shows that a page is the last.
	Limit int

	// Cursor is the NextCursor of the previous page, or empty for the first page.
	Cursor string
}
