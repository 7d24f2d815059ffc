package api

import "time"

// A Secret describes a value that berth keeps encrypted, and gives only to the
// containers that name it. No response has the value itself.
type Secret struct {
	// Name is what a request calls it. Different owners may use the same name.
	Name  string `json:"name"`
	Owner string `json:"owner"`

	CreatedAt time.Time `json:"created_at"`

	// UpdatedAt is when its value was last set.
	UpdatedAt time.Time `json:"updated_at"`
}

// Secrets is the response to GET /api/v1/secrets.
type Secrets struct {
	// Secrets is in order of owner, and then of name.
	Secrets []Secret `json:"secrets"`
}

// A SecretValue is the body of PUT /api/v1/secrets/{name}.
type SecretValue struct {
	// Value is stored exactly as it is. It is 1 to 65,536 bytes of UTF-8, with no NUL character.
	Value string `json:"value"`
}
