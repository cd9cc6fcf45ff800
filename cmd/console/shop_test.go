package main

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"paydesk/internal/rig"
)

// shopper is a browser with JavaScript off, at the demo's shop.
type shopper struct {
	*browser
	shop string
}

// buy goes from the shop to Paydesk's checkout, and gives the order's number.
func (s shopper) buy(sku, mishap string) string {
	s.t.Helper()
	s.load(chromedp.Navigate(s.shop))
	s.do(chromedp.Click(chromedp.CSS(`[value="`+sku+`"]`)), chromedp.Click(chromedp.CSS(`[value="`+mishap+`"]`)))
	s.click("button.main")
	return s.text("header .id")
}

// reaches waits, doing nothing, until the pages have led on to a stage.
func (s shopper) reaches(stage string) {
	s.t.Helper()
	eventually(s.t, "the stage "+stage, func() bool {
		found, _ := chromedp.Run(s.ctx, chromedp.Evaluate[bool](`!!document.querySelector('[data-stage="`+stage+`"]')`))
		return found
	})
}

// findInConsole follows the shop's link to its newest order, once that is delivered.
func (s shopper) findInConsole(orderNo, verdict string) {
	s.t.Helper()
	eventually(s.t, "delivery", func() bool {
		s.load(chromedp.Navigate(s.shop))
		return strings.Contains(s.text("article"), "credits delivered")
	})
	s.click("a.console")
	s.sees(".crumbs", orderNo)
	if got := must(chromedp.Run(s.ctx, chromedp.Evaluate[string](`document.querySelector(".verdict").dataset.verdict + document.documentElement.className`))); got != verdict {
		s.t.Errorf("order %s: got %q, want %q with no script run", orderNo, got, verdict)
	}
}

func shopWithoutJavaScript(t *testing.T, demo *process) {
	s := shopper{openBrowser(t, demo), demo.says(`(http\S+/shop)`)}
	s.audited = nil
	must(chromedp.Call(s.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	s.logIn("agent")

	normal := s.buy("credits-8k", "nothing")
	s.click("#pay")
	s.click(`[value="pay"]`)
	s.reaches("paid")
	s.sees("#order-no", normal)
	s.findInConsole(normal, "delivered")

	closedTab := s.buy("credits-8k", "lost")
	s.click("#pay")
	s.click(`[value="pay-and-leave"]`)
	s.findInConsole(closedTab, "bought_twice")
	s.sees("#timeline", "found by query: no valid notice had come")

	repeated := s.buy("pro-task", "repeated")
	s.click("#pay")
	s.click(`[value="pay"]`)
	s.findInConsole(repeated, "delivered_repeated_notices")

	late := s.buy("credits-8k", "late")
	checkout := must(chromedp.Run(s.ctx, chromedp.Location()))
	s.click("#pay")
	s.click(`[value="log-in"]`)
	eventually(t, "expiry", func() bool {
		return strings.Contains(must(rig.Do(t.Context(), nil, http.MethodGet, checkout+"/status.json", "")).Body, `"expired"`)
	})
	s.click(`[value="pay-late"]`)
	s.reaches("paid")
	s.findInConsole(late, "bought_twice")
	s.sees("#timeline", "Payment confirmed by query")

	// The waiting page moves on by itself when the buyer approves on another device.
	swish := s.buy("credits-se", "nothing")
	s.fill("#phone", "070-123 45 67")
	s.click("#pay")
	s.reaches("in_app")
	app := regexp.MustCompile(`/swish/\w+`).FindString(must(rig.Do(t.Context(), nil, http.MethodGet, s.shop, "")).Body)
	must(rig.Person{URL: strings.TrimSuffix(s.shop, "/shop")}.Post(t.Context(), app, "do", "pay"))
	s.reaches("paid")
	s.findInConsole(swish, "delivered")
	s.sees(".facts:has(a[href^='/users/'])", "30,500 credits")
}

// followPage runs each of a page's shell lines against the demo, and checks the output that its comments promise.
func followPage(t *testing.T, demo *process, page string) {
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/"+page))), -1)
	ran := 0
	for _, block := range blocks {
		if !strings.Contains(block[1], "curl") {
			continue
		}
		command := exec.CommandContext(t.Context(), "sh", "-ec", block[1])
		command.Env = append(os.Environ(), "PAYDESK="+demo.says(`Log in at (\S+)/login`), "KEY="+demo.says(`API key +(\S+)`), "no_proxy=127.0.0.1")
		out, err := command.CombinedOutput()
		if ran++; err != nil || strings.Contains(string(out), "about:blank") {
			t.Errorf("%s\n%v: %s", block[1], err, out)
		}
		for _, promise := range regexp.MustCompile(`(?m)^# (.*)`).FindAllStringSubmatch(block[1], -1) {
			for part := range strings.SplitSeq(promise[1], "…") {
				if !strings.Contains(string(out), part) {
					t.Errorf("%s is not in the output of\n%s\n%s", part, block[1], out)
				}
			}
		}
	}
	if ran < 5 {
		t.Errorf("only %d blocks ran", ran)
	}
}
