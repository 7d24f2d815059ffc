package ec2face

import (
	"encoding/json"
	"net/http"
	"net/url"
)

// actionGetParameters is the only action of Systems Manager here. It uses JSON.
const actionGetParameters = "GetParameters"

// stockParameters returns the public parameters of the ECS-optimised images.
func stockParameters() map[string]string {
	return map[string]string{
		"/aws/service/ecs/optimized-ami/amazon-linux-2023/recommended/image_id":       "ami-x86",
		"/aws/service/ecs/optimized-ami/amazon-linux-2023/arm64/recommended/image_id": "ami-arm",
		"/aws/service/ecs/optimized-ami/amazon-linux-2023/gpu/recommended/image_id":   "ami-gpu",
	}
}

// parseGetParameters converts a request to the form of an EC2 request, with the names under "Names".
func parseGetParameters(r *http.Request) (url.Values, error) {
	var body struct{ Names []string }
	err := json.NewDecoder(r.Body).Decode(&body)
	return url.Values{"Action": {actionGetParameters}, "Names": body.Names}, err
}

// getParameters lists unknown names apart. As on AWS, they do not fail the request.
func (f *Face) getParameters(request url.Values) ([]byte, error) {
	names := request["Names"]
	if len(names) < 1 || len(names) > 10 {
		return nil, Refusal("ValidationException", "Names must have from 1 to 10 members")
	}

	type parameter struct{ Name, Value string }
	var body struct {
		Parameters        []parameter
		InvalidParameters []string
	}
	for _, name := range names {
		if value, ok := f.account.Parameters[name]; ok {
			body.Parameters = append(body.Parameters, parameter{Name: name, Value: value})
		} else {
			body.InvalidParameters = append(body.InvalidParameters, name)
		}
	}
	return json.Marshal(body)
}
