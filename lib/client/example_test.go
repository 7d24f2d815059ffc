package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

// This example runs one container, copies its output to the terminal, and prints how it ended.
// It needs a dispatcher, such as one started with "berth serve".
func Example() {
	ctx := context.Background()
	berth := client.New("http://127.0.0.1:9280", os.Getenv("BERTH_TOKEN"))

	submitted, err := berth.Submit(ctx, container.Request{
		Image:     "ubuntu:24.04",
		Command:   []string{"sh", "-c", "echo hello from $BERTH_CONTAINER_ID"},
		Resources: container.Resources{CPUs: 2 * container.CPU, Memory: 4 * container.GiB},
		Timeout:   container.Duration(time.Hour),
	})
	if err != nil {
		log.Fatal(err)
	}
	id := submitted.IDs[0]

	if err := berth.Follow(ctx, id, &api.OutputWriter{Text: os.Stdout, Notes: os.Stderr}); err != nil {
		log.Fatal(err)
	}

	ended, err := berth.Wait(ctx, id, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s is %s: %s\n", id, ended.State, ended.Outcome.Message)
}

// This example renders 100 frames, joins them once all are complete, and reports any failures.
func ExampleClient_WaitAll() {
	ctx := context.Background()
	berth := client.New("http://127.0.0.1:9280", os.Getenv("BERTH_TOKEN"))

	labels := map[string]string{"shot": "42"}
	render := container.Request{
		Name:    "render",
		Image:   "example/renderer",
		Command: []string{"sh", "-c", "render --frame $BERTH_INDEX"},
		Count:   100,
		Labels:  labels,
	}
	join := container.Request{
		Image:   "example/renderer",
		Command: []string{"join-frames"},
		After:   []string{"render"},
		Labels:  labels,
	}

	// With a key, running this program again waits for the same containers instead of making more.
	if _, err := berth.SubmitOnce(ctx, "shot-42", render, join); err != nil {
		log.Fatal(err)
	}

	err := berth.WaitAll(ctx, api.Filter{Labels: labels}, func(containers []api.Container) {
		for _, c := range containers {
			if c.State == container.Failed {
				fmt.Printf("%s failed: %s\n", c.ID, c.Outcome.Message)
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
}

// This example tells a request that the dispatcher refused from a failure of the network.
func ExampleClient_Submit_refused() {
	berth := client.New("http://127.0.0.1:9280", os.Getenv("BERTH_TOKEN"))

	_, err := berth.Submit(context.Background(), container.Request{
		Command:   []string{"true"},
		Resources: container.Resources{CPUs: 10_000 * container.CPU},
	})
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		fmt.Printf("refused with status %d because of %s: %s\n", problem.Status, problem.Field, problem.Detail)
	} else if err != nil {
		log.Fatal(err)
	}
}
