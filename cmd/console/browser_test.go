package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
)

// browser is a real Chromium on the demo.
type browser struct {
	t             *testing.T
	ctx           context.Context
	url, password string
	downloads     string
	// audited holds the kinds of page that axe-core has seen. It is nil where scripts are off.
	audited map[string]bool
}

func openBrowser(t *testing.T, demo *process) *browser {
	t.Helper()
	b := &browser{t: t, url: demo.says(`Log in at (\S+)/login`), password: demo.says(`password (\S+)`), downloads: t.TempDir(), audited: map[string]bool{}}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WindowSize(1366, 900), chromedp.Flag("accept-lang", "en"),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	if path, err := exec.LookPath("chromium"); err == nil {
		options = append(options, chromedp.ExecPath(path))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b.load(chromedp.Navigate(b.url))
	must(chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads}))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// load does a step that leads to another page, and waits for that page.
func (b *browser) load(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, step); err != nil {
		b.t.Fatal(err)
	}
	b.audit()
}

var recordInPath = regexp.MustCompile(`/[^/]*\d[^/]*|\?.*`)

// audit runs the copy of axe-core that PAYDESK_AXE names, once on each kind of page.
func (b *browser) audit() {
	b.t.Helper()
	page := recordInPath.ReplaceAllString(strings.TrimPrefix(must(chromedp.Run(b.ctx, chromedp.Location())), b.url), "/_")
	if os.Getenv("PAYDESK_AXE") == "" || b.audited == nil || b.audited[page] {
		return
	}
	b.audited[page] = true
	const serious = `; axe.run().then((result) => result.violations.filter((v) => ["serious", "critical"].includes(v.impact)).map((v) => v.id + " " + v.nodes[0].target))`
	for _, found := range must(chromedp.Run(b.ctx, chromedp.Evaluate[[]string](string(must(os.ReadFile(os.Getenv("PAYDESK_AXE"))))+serious, chromedp.EvalAwaitPromise))) {
		b.t.Errorf("%s: %s", page, found)
	}
}

func (b *browser) click(css string) { b.t.Helper(); b.load(chromedp.Click(chromedp.CSS(css))) }

func (b *browser) fill(css, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(css), text))
}

func (b *browser) text(css string) string {
	return must(chromedp.Run(b.ctx, chromedp.Text(chromedp.CSS(css))))
}

func (b *browser) sees(css, want string) {
	b.t.Helper()
	if got := b.text(css); !strings.Contains(got, want) {
		b.t.Fatalf("%s does not say %q:\n%s", css, want, got)
	}
}

func (b *browser) logIn(role string) {
	b.t.Helper()
	if !strings.Contains(must(chromedp.Run(b.ctx, chromedp.Location())), "/login") {
		b.click(".me button")
	}
	b.fill("#email", role+"@example.com")
	b.fill("#password", b.password)
	b.click("button.primary")
}

// search uses the keyboard alone.
func (b *browser) search(text string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent("/" + text))
	b.load(chromedp.KeyEvent("\r"))
}

func (b *browser) export() string {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS("#export")), chromedp.Click(chromedp.CSS("#export-csv")))
	var files []string
	eventually(b.t, "the download", func() bool { files = must(filepath.Glob(filepath.Join(b.downloads, "*.csv"))); return len(files) == 1 })
	return string(must(os.ReadFile(files[0])))
}
