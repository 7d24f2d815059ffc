package ec2

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-dispatch/berth/cloud"
)

// ReadConsole implements [cloud.ConsoleReader] with one GetConsoleOutput request.
func (d *Driver) ReadConsole(ctx context.Context, req cloud.ConsoleRequest) (string, error) {
	reply, err := call(ctx, d, d.ec2.GetConsoleOutput, &ec2.GetConsoleOutputInput{
		InstanceId: &req.Instance,
		Latest:     nilIfZero(req.Latest),
	})
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		refusal.Lasting = refusal.Code == codeUnauthorized
		if refusal.Lasting {
			refusal.Message = "the dispatcher's IAM policy does not allow ec2:GetConsoleOutput"
		}
	}
	if err != nil {
		return "", err
	}

	output, err := base64.StdEncoding.DecodeString(aws.ToString(reply.Output))
	if err != nil {
		return "", fmt.Errorf("decoding the console output: %w", err)
	}
	return string(output), nil
}
