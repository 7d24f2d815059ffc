package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const (
	markup = `<img src=x onerror=alert(1)><b>bold</b>`

	// oneLaunch lets one node launch, so that work which needs a second one stalls.
	oneLaunch = "runtime: process\nstall_after: 200ms\ncontainers: {stop_grace: 1s}\ncloud: {rate_limits: {launch: {rate: 0.001, burst: 1}}}\n"
)

// A browser is a tab of headless Chromium. An error in its console fails the test, as does a breach of the page's policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], // these turn background networking off
		chromedp.ExecPath(realpart.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1400, 1000),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, endBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	// The test has no token at first, picks a moment from before the server began, and stops the server.
	provoked := regexp.MustCompile(`status of 401|/why\?at=.*status of 400|net::ERR_(CONNECTION|EMPTY)`)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err != nil {
				return
			}
			if line := message.URL + " " + message.Text; message.Type != "debug" && !provoked.MatchString(line) {
				t.Errorf("the console shows: %s", line)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); endBrowser(); cancel(); <-read })
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a JavaScript expression is true.
func (b *browser) await(expression string) {
	b.t.Helper()
	realpart.Eventually(b.t, func() error {
		if ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); !ok {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return errors.Join(err, fmt.Errorf("%s is not true; the page says:\n%s", expression, text))
		}
		return nil
	})
}

func (b *browser) see(selector string, words ...string) {
	b.t.Helper()
	for _, each := range words {
		b.await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, each))
	}
}

func (b *browser) seeNo(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("!document.querySelector(%q)", selector))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)", selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)", selector))
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}

func (b *browser) open(section string) {
	b.t.Helper()
	b.click(`nav a[href="#/` + section + `"]`)
	b.await(`document.querySelector('nav a[href="#/` + section + `"][aria-current]')`)
}

func (b *browser) confirm(selector, question string) {
	b.t.Helper()
	b.click(selector)
	b.see("dialog", question)
	b.click("dialog .primary")
}

// followLink signs out, and in again by a link with a new token.
func (b *browser) followLink(s *server, role api.Role) {
	b.t.Helper()
	made, err := s.CreateToken(b.t.Context(), api.Grant{Owner: "guest", Role: role})
	must(b.t, err)
	b.click(".caller button")
	b.see(".sign-in", "Token")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(s.url+"/#token="+made.Token))
	b.see(".caller", "guest ("+string(role)+")")
	b.await(`location.hash === "#/"`)
}

// TestDashboard is one visit: each step begins where the last one ended.
func TestDashboard(t *testing.T) {
	b := startBrowser(t)
	s := startServer(t, twoSlots+oneLaunch)
	for _, step := range []func(*browser, *server){
		signsIn, seesAStallComeAndGo, readsAContainer, keepsItsPlaceThroughPolls, pagesAndCancelsAGroup,
		readsTheOtherPages, drainsANode, onlyLooksAsAViewer, seesItsOwnAsAUser, seesTheServerGo,
	} {
		step(b, s)
	}
}

func signsIn(b *browser, s *server) {
	b.do(chromedp.Navigate(s.url))
	b.press("#token", "wrong"+kb.Enter)
	b.see(".sign-in", "this token is not known")
	b.press("#token", testToken+kb.Enter)
	b.see("#health", "Healthy")
	b.await(`localStorage.length === 0 && document.cookie === ""`)
}

func seesAStallComeAndGo(b *browser, s *server) {
	fillsANode := container.Request{
		Name: markup, Labels: map[string]string{"note": markup}, Workdir: s.dir, Resources: container.Resources{CPUs: 2 * container.CPU},
		Command: []string{"sh", "-c", "echo '" + markup + "'; until [ -e more ]; do sleep 0.1; done; echo later; exec sleep 300"},
	}
	for range 2 {
		_, err := s.Submit(b.t.Context(), fillsANode)
		must(b.t, err)
		s.await(1, container.Running)
	}
	b.see("#health", "Stalled", "rate_limited", container.RateLimited.Remedy())
	stalledAt := time.Now().UTC().Format(time.RFC3339Nano)

	b.press(".chart", kb.ArrowLeft)
	b.see("#why", "Back to now")
	b.press(".chart", kb.Escape)
	b.see("#why", "Waits by reason", "rate_limited")

	b.open("containers")
	b.click(`[aria-label="Select c-2"]`)
	b.confirm("[data-action=cancel]", "Cancel 1 container?")
	s.await(1, container.Cancelled)
	b.open("")
	b.see("#health", "Healthy", "1 container running")

	b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "#/?at=` + stalledAt + `"`))
	b.see("#why", "Stalled since", "rate_limited")
}

func readsAContainer(b *browser, s *server) {
	b.open("containers")
	b.see(`tr[data-key="c-1"]`, markup)
	b.click(`a[href="#/containers/c-1"]`)
	b.see(".timeline", "running", "n-1")
	b.see("h2", markup)
	b.see("dl", "note="+markup)
	b.see("#output", markup)
	s.touch("more")
	b.await(fmt.Sprintf(`document.querySelector("#output").textContent === %q`, markup+"\nlater\n"))
	b.seeNo("main img")
}

func keepsItsPlaceThroughPolls(b *browser, s *server) {
	b.open("containers")
	b.click(`[aria-label="Select c-1"]`)
	b.press("[name=name_prefix]", "half typed")
	_, err := s.Submit(b.t.Context(), container.Request{Command: []string{"true"}, Hold: true, Count: 60})
	must(b.t, err)
	b.see(`tr[data-key="c-3"]`, "held")
	b.await(`document.activeElement.value === "half typed" && document.querySelector('[aria-label="Select c-1"]').checked`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.see("main", "No container matches")
}

func pagesAndCancelsAGroup(b *browser, s *server) {
	b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "#/containers?group=g-3"`))
	b.click(".pager button:last-child")
	b.see("tbody tr", "c-53")
	b.confirm("[data-action=cancel]", "Cancel 60 containers?")
	s.await(61, container.Cancelled)
}

func readsTheOtherPages(b *browser, _ *server) {
	b.open("owners")
	b.see(`tr[data-key="admin"]`, "100%")
	b.open("cloud")
	b.see(`tr[data-key="launch"]`, "0 of 1")
	b.see("#decisions", "rate_limited")
	b.open("usage")
	b.see(".figures", "CPU hours")
}

func drainsANode(b *browser, s *server) {
	b.open("nodes")
	b.see(`tr[data-key="n-1"]`, "busy", "2 of 2")
	b.confirm("[data-action=drain]", "Drain n-1?")
	s.awaitStatus(func(status api.Status) bool { return status.Nodes["draining"] == 1 })
	b.see(`tr[data-key="n-1"]`, "draining", "Resume")
}

func onlyLooksAsAViewer(b *browser, s *server) {
	b.followLink(s, api.Viewer)
	for section, words := range map[string]string{"nodes": "n-1", "containers": "c-1"} {
		b.open(section)
		b.see("tbody", words)
		b.seeNo("[data-action], [type=checkbox]")
	}
	b.open("containers")
	b.click(`a[href="#/containers/c-1"]`)
	b.see(".timeline", "running")
	b.seeNo("[data-action], #output")
}

func seesItsOwnAsAUser(b *browser, s *server) {
	b.followLink(s, api.User)
	b.seeNo(`[href="#/nodes"], [href="#/cloud"]`)
	b.open("containers")
	b.see("main", "There are no containers yet")
	b.open("usage")
	b.see("main", "Nothing was used")
}

func seesTheServerGo(b *browser, s *server) {
	b.open("")
	b.see("#health", "Healthy")
	must(b.t, s.stop(syscall.SIGTERM))
	b.see("#trouble", "Disconnected")
	b.await(`!document.body.innerText.includes("Healthy")`)
	s.start()
	b.seeNo("#trouble *")
}
