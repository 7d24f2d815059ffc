package config

import (
	"regexp"

	"github.com/berth-dispatch/berth/lib/document"
)

// roleARN matches the ARN of an IAM role in any partition. A path may come before the role's name.
var roleARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:role/(?:[!-~]+/)?[\w+=,.@-]{1,64}$`)

func checkAWSRole(arn string) *document.Error {
	if arn == "" || roleARN.MatchString(arn) {
		return nil
	}
	return document.Errorf("aws_role",
		"%q is not the ARN of an IAM role; write one such as arn:aws:iam::111122223333:role/genomics", arn)
}
