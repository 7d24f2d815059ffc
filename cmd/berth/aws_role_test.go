package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const (
	roleSettings = twoSlots + `cluster: test
containers: {network: none}
storage: {allow: ['s3://bucket/{owner}']}
dependencies: {check_interval: 100ms}
owners:
  admin: {aws_role: "arn:aws:iam::123456789012:role/lab/genomics"}
  refused: {aws_role: "arn:aws:iam::123456789012:role/refused"}
  throttled: {aws_role: "arn:aws:iam::123456789012:role/throttled"}
`
	// printKey prints the access key that the attempt's endpoint serves.
	printKey = `busybox wget -qO- --header "Authorization: $AWS_CONTAINER_AUTHORIZATION_TOKEN" ` +
		`$AWS_CONTAINER_CREDENTIALS_FULL_URI | cut -d'"' -f4`
)

var (
	sessionKey        = regexp.MustCompile(`ASIA\w+`)
	expirationElement = regexp.MustCompile(`<Expiration>[^<]*`)
	secretElement     = regexp.MustCompile(`<(?:SecretAccessKey|SessionToken)>([^<]+)`)
)

// A watchedAWS is moto behind a proxy that records what berth asks, and adds the faults that moto lacks.
type watchedAWS struct {
	t       *testing.T
	motoURL string
	url     string

	mu sync.Mutex
	// keys has the access keys that were issued, by the name of their session.
	keys      map[string][]string
	lastS3Key string
	// faults has STS's error code for the name of a role or a session.
	faults map[string]string
	// shortLived is the name of a session whose credentials last for only a few seconds.
	shortLived string
	secrets    []string
}

func startWatchedAWS(t *testing.T) *watchedAWS {
	w := &watchedAWS{
		t:       t,
		motoURL: realpart.StartMoto(t),
		keys:    map[string][]string{},
		faults:  map[string]string{"refused": "AccessDenied", "throttled": "Throttling"},
	}
	moto, err := url.Parse(w.motoURL)
	must(t, err)
	toMoto := httputil.NewSingleHostReverseProxy(moto)
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A request that is cut short fails in moto.
		r.Body = io.NopCloser(bytes.NewReader(body))
		if form, _ := url.ParseQuery(string(body)); form.Get("Action") == "AssumeRole" {
			w.assumeRole(reply, r, form, toMoto)
			return
		}
		key := sessionKey.FindString(r.Header.Get("Authorization") + r.URL.Query().Get("X-Amz-Credential"))
		if key == "" {
			t.Errorf("%s %s was not made with a role", r.Method, r.URL.Path)
		}
		w.locked(func() { w.lastS3Key = key })
		toMoto.ServeHTTP(reply, r)
	}))
	t.Cleanup(proxy.Close)
	w.url = proxy.URL
	w.s3(http.MethodPut, "", "")
	return w
}

func (w *watchedAWS) assumeRole(reply http.ResponseWriter, r *http.Request, form url.Values, moto http.Handler) {
	w.mu.Lock()
	defer w.mu.Unlock()
	session := form.Get("RoleSessionName")
	if seconds := form.Get("DurationSeconds"); seconds != "3600" {
		w.t.Errorf("%s is to last for %s seconds, want an hour", session, seconds)
	}
	if code := cmp.Or(w.faults[session], w.faults[filepath.Base(form.Get("RoleArn"))]); code != "" {
		reply.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(reply, "<ErrorResponse><Error><Code>%s</Code><Message>no</Message></Error></ErrorResponse>", code)
		return
	}

	r.Header.Del("Accept-Encoding")
	recorded := httptest.NewRecorder()
	moto.ServeHTTP(recorded, r)
	if r.Context().Err() != nil {
		return // moto's first answer can take longer than berth waits. No key was issued, and berth asks again.
	}
	answer := recorded.Body.String()
	w.keys[session] = append(w.keys[session], sessionKey.FindString(answer))
	for _, match := range secretElement.FindAllStringSubmatch(answer, -1) {
		w.secrets = append(w.secrets, match[1])
	}
	if session == w.shortLived {
		expiry := time.Now().Add(3 * time.Second).UTC().Format(time.RFC3339)
		answer = expirationElement.ReplaceAllString(answer, "<Expiration>"+expiry)
	}
	_, _ = io.WriteString(reply, answer)
}

// locked runs a function that uses the fields that the proxy also uses.
func (w *watchedAWS) locked(use func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use()
}

func (w *watchedAWS) s3(method, key, body string) string {
	return string(mustRequest(w.t, http.DefaultClient, method, w.motoURL+"/bucket/"+key, motoAuthorization, body))
}

// awaitKeys waits until a session has been issued at least count keys.
func (w *watchedAWS) awaitKeys(t *testing.T, session string, count int) {
	t.Helper()
	realpart.Eventually(t, func() (err error) {
		w.locked(func() {
			if got := len(w.keys[session]); got < count {
				err = fmt.Errorf("%s has had %d keys, want %d", session, got, count)
			}
		})
		return err
	})
}

func sessionOf(id container.ID) string { return fmt.Sprintf("berth-test-%s.1", id) }

// awaitStateAndOutcome waits until a container has ended with an outcome, and returns it.
func (s *server) awaitStateAndOutcome(t *testing.T, id container.ID, state container.State, code container.OutcomeCode) api.Container {
	t.Helper()
	var c api.Container
	realpart.Eventually(t, func() (err error) {
		c, err = s.Container(t.Context(), id)
		if err == nil && !c.State.Ended() {
			err = fmt.Errorf("%s is %s: %+v", id, c.State, c.Reason)
		}
		return err
	})
	if c.State != state || c.Outcome.Code != code {
		t.Fatalf("%s is %s (%+v), want %s (%s); its output is %q", id, c.State, c.Outcome, state, code, s.output(id))
	}
	return c
}

func TestAnOwnersAWSRole(t *testing.T) {
	t.Parallel()
	realpart.Need(t, "aws")
	engine := realpart.StartEngine(t)
	aws := startWatchedAWS(t)
	s := startServer(t, roleSettings, append(realpart.AWSEnv(aws.url), "DOCKER_HOST="+engine.Host)...)

	t.Run("the aws command needs no set-up", func(t *testing.T) { testAWSCommand(t, s, aws) })
	t.Run("files are staged under the role", func(t *testing.T) { testStagingUnderRole(t, s, aws) })
	t.Run("failures are explained", func(t *testing.T) { testRoleFailures(t, s, aws) })
	t.Run("credentials are renewed after a restart", func(t *testing.T) { testRenewal(t, s, aws) })
	t.Run("the cloud check leaves nothing in a bucket", func(t *testing.T) { testCheckUnderRole(t, s, aws) })

	var secrets []string
	aws.locked(func() { secrets = aws.secrets })
	if len(secrets) == 0 {
		t.Fatal("STS has issued no credentials")
	}
	_ = filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "init" {
			text := readFile(path)
			for _, secret := range secrets {
				if strings.Contains(text, secret) {
					t.Errorf("%s has a session's secret", path)
				}
			}
		}
		return nil
	})
}

func testAWSCommand(t *testing.T, s *server, aws *watchedAWS) {
	const script = `echo $AWS_CONTAINER_CREDENTIALS_FULL_URI $AWS_CONTAINER_AUTHORIZATION_TOKEN > endpoint
		aws sts get-caller-identity --endpoint-url `
	id := s.submitShell(1, script+aws.url)[0]
	s.awaitStateAndOutcome(t, id, container.Complete, container.OutcomeExit)
	assertContains(t, s.output(id), "assumed-role/genomics/"+sessionOf(id))

	endpoint := s.awaitFile("endpoint", 1)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint[0], nil)
	must(t, err)
	request.Header.Set("Authorization", endpoint[1])
	if response, err := http.DefaultClient.Do(request); err == nil {
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); sessionKey.Match(body) {
			t.Error("credentials are still served after the attempt has ended")
		}
	}
}

// The proxy fails the test if any request to S3 lacks a role's key.
func testStagingUnderRole(t *testing.T, s *server, aws *watchedAWS) {
	aws.s3(http.MethodPut, "admin/in/a", "input\n")
	step := container.Executor{Image: realpart.Image, Command: []string{"sh", "-c", "(cat /in/a; " + printKey + ") >> /out/a"}}
	request := container.Request{
		WaitFor:   []string{"s3://bucket/admin/in/a"},
		Inputs:    []container.Input{{URL: "s3://bucket/admin/in", Path: "/in"}},
		Outputs:   []container.Output{{URL: "s3://bucket/admin/out", Path: "/out/a"}},
		Executors: []container.Executor{step, step},
	}
	id := s.mustSubmit(request).IDs[0]
	s.awaitStateAndOutcome(t, id, container.Complete, container.OutcomeExit)

	output := aws.s3(http.MethodGet, "admin/out", "")
	if !regexp.MustCompile(`^(input\nASIA\w+\n){2}$`).MatchString(output) {
		t.Errorf("the output is %q, want the input and a key from each executor", output)
	}
	aws.locked(func() {
		assertEqual(t, len(aws.keys[sessionOf(id)]), 1)
		assertEqual(t, len(aws.keys["berth-test-files-admin"]), 1)
	})

	request.Inputs[0].URL = "s3://bucket/bob/in"
	if _, err := s.Submit(t.Context(), request); err == nil || !strings.Contains(err.Error(), "outside storage.allow") {
		t.Errorf("another owner's input gave %v, want a refusal by storage.allow", err)
	}
}

func testCheckUnderRole(t *testing.T, s *server, aws *watchedAWS) {
	// With the owner as the bucket's name, no request is made with the dispatcher's own credentials.
	const settings = `{runtime: process, state_dir: ./check-state, storage: {allow: ["s3://{owner}/checked"]},
  owners: {bucket: {aws_role: "arn:aws:iam::123456789012:role/checked"}}}`
	must(t, os.WriteFile(s.path("check.yaml"), []byte(settings), 0o600))
	aws.s3(http.MethodPut, "checked/input", "input\n")

	assertContains(t, s.mustRun("cloud check check.yaml"), "role/checked can be assumed", "with the role of bucket, can be read and written")
	if left := aws.s3(http.MethodGet, "?uploads", "") + aws.s3(http.MethodGet, "", ""); strings.Contains(left, "berth-cloud-check") {
		t.Errorf("the check left something behind: %s", left)
	}
}

func testRoleFailures(t *testing.T, s *server, aws *watchedAWS) {
	input := []container.Input{{URL: "s3://bucket/refused/a", Path: "/a"}}
	refused := s.submitShellWith(container.Request{Owner: "refused", Inputs: input}, "true")[0]
	throttled := s.submitShellWith(container.Request{Owner: "throttled"}, "true")[0]
	waiting := s.submitShellWith(container.Request{Owner: "refused", WaitFor: []string{input[0].URL}}, "true")[0]

	c := s.awaitStateAndOutcome(t, refused, container.Failed, container.OutcomeRoleError)
	assertContains(t, c.Outcome.Message, "role/refused", "AccessDenied", "trust policy")
	assertEqual(t, c.Attempts, 1)
	s.awaitReason(waiting, container.Dependency, "AccessDenied")

	s.awaitReason(throttled, container.Starting, "Throttling")
	aws.locked(func() { delete(aws.faults, "throttled") })
	s.awaitStateAndOutcome(t, throttled, container.Complete, container.OutcomeExit)
	aws.locked(func() {
		assertEqual(t, len(aws.keys[sessionOf(throttled)]), 0) // It never asked for credentials.
		aws.faults[sessionOf(waiting+1)] = "AccessDenied"
	})

	// The owner's session is valid, so this one starts, and only its own is refused.
	late := s.submitShell(1, printKey+" | grep ASIA")[0]
	assertContains(t, s.awaitStateAndOutcome(t, late, container.Failed, container.OutcomeExit).Outcome.Message, "AccessDenied")

	status, err := s.Status(t.Context())
	must(t, err)
	assertEqual(t, status.Nodes["draining"], 0)
	s.cancelAll()
}

// The aws command gets credentials as it starts, and needs them only after its input has ended.
func testRenewal(t *testing.T, s *server, aws *watchedAWS) {
	script := "(until [ -e go ]; do sleep 0.05; done; echo data) | aws s3 cp - s3://bucket/late --endpoint-url " + aws.url
	id := s.submitShellWith(container.Request{Owner: "ann", Hold: true}, script)[0]
	aws.locked(func() { aws.shortLived = sessionOf(id) })

	// A reload gives a role to work that was submitted without one.
	s.editSettings("  refused:", "  ann:")
	s.editSettings("role/refused", "role/ann")
	must(t, s.process.Process.Signal(syscall.SIGHUP))
	processLog{t: t, path: s.path("log")}.await("the settings are reloaded")
	s.mustRun("release " + id.String())
	aws.awaitKeys(t, sessionOf(id), 2)

	_ = s.stop(syscall.SIGKILL) // Its error says only that it was killed.
	var before []string
	aws.locked(func() {
		before = aws.keys[sessionOf(id)]
		aws.shortLived = ""
	})
	s.start()
	aws.awaitKeys(t, sessionOf(id), len(before)+1)

	s.touch("go")
	s.awaitStateAndOutcome(t, id, container.Complete, container.OutcomeExit)
	assertEqual(t, aws.s3(http.MethodGet, "late", ""), "data\n")
	aws.locked(func() {
		if !slices.Contains(aws.keys[sessionOf(id)][1:], aws.lastS3Key) {
			t.Errorf("the upload used %s, want a renewed one of %v", aws.lastS3Key, aws.keys[sessionOf(id)])
		}
	})
}
