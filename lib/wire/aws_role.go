package wire

import "time"

// These verbs of [FilesPath] are for an attempt whose job has an [Job.AWSRole]. They take no
// query parameters. The status 502 means that AWS STS is unavailable for the moment.
const (
	// CheckRole returns a [CheckedRole] if the dispatcher can assume the role.
	CheckRole Verb = "check-role"

	// AssumeRole returns new [AWSCredentials], whose session is named after the attempt.
	AssumeRole Verb = "assume-role"
)

// A CheckedRole is the response to [CheckRole].
type CheckedRole struct {
	// Region is the AWS region that the attempt's programs use unless they choose another.
	Region string `json:"region"`
}

// AWSCredentials is the response to [AssumeRole]. It is secret, and must never be stored or logged.
// Its JSON is also what an AWS SDK expects from a container's credentials endpoint.
type AWSCredentials struct {
	AccessKeyID     string    `json:"AccessKeyId"`
	SecretAccessKey string    `json:"SecretAccessKey"`
	Token           string    `json:"Token"`
	Expiration      time.Time `json:"Expiration"`
}
