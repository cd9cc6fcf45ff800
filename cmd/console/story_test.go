package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/pquerna/otp/totp"

	"paydesk/internal/postgres/pgtest"
)

func TestTheDemoStoryInABrowser(t *testing.T) {
	t.Parallel()
	// The demo must leave a configured database and provider alone.
	configured := pgtest.Empty(t)
	in := install(t, "CONSOLE_DATABASE_URL="+configured, "CONSOLE_ALIPAY_APP_ID=real")
	demo := in.start("demo")
	no := demo.says(`(\S+) +paid, delivery failed`)
	b := openBrowser(t, demo)

	b.logIn("agent")
	b.search(" #" + strings.ToLower(no))
	b.sees("#timeline", "Paid, delivery failed")
	b.do(chromedp.KeyEvent("\t")) // The verdict's button is one key away.
	b.load(chromedp.KeyEvent("\r"))
	b.sees("#effects", "cannot be delivered twice")
	b.click("#submit")
	b.sees("#delivery", "Delivered")
	b.sees("#timeline", "Case closed")

	b.click(`a[href$="/compensate"]`)
	b.fill("#credits", "500")
	eventually(t, "the preview follows the typing", func() bool { return strings.Contains(b.text("#effects"), "0 → 500") })
	b.fill("#reason", "等了三天 three days late")
	b.fill("#ticket", "T-7")
	b.click("#submit")
	b.sees("[role=status]", "Waiting for approval")

	b.logIn("lead")
	b.click(`a[href="/approvals"]`)
	b.click("tbody a")
	b.click(`.top a[lang="zh-CN"]`)
	b.sees("#approve", "批准：补偿 500 积分")
	b.click("#approve")
	b.sees("#state", "已完成")
	b.click(`a[href^="/users/"]`)
	b.sees(".figures", "500")

	b.logIn("auditor")
	b.fill("input[name=order]", no)
	b.click(".filters button")
	log := b.export()
	for _, want := range []string{
		"agent@example.com,agent,127.0.0.1,view-order,done", "retry-fulfillment,done", "webhook=failed", "webhook=delivered",
		"500,,,,agent@example.com,agent,127.0.0.1,compensate,requested", "lead@example.com,lead,127.0.0.1,compensate,approved",
		"agent@example.com,lead@example.com,等了三天 three days late,T-7", "balance=500",
	} {
		if !strings.Contains(log, want) {
			t.Errorf("the export lacks %q:\n%s", want, log)
		}
	}

	paidAndGotNothing(b, demo)
	chargedTwice(b, demo)
	inviteALead(b)
	afterTheOutage(b)
	shopWithoutJavaScript(t, demo)
	followPage(t, demo, "integration.md")
	followPage(t, demo, "billing.md")

	install(t, "CONSOLE_DATA_DIR="+filepath.Join(in.dir, "demo")).run("check")
	demo.stop()
	if again := in.start("demo").says(`(\S+) +paid, delivery failed`); again != no {
		t.Errorf("a second run has other data: %s", again)
	}
	var tables int
	if err := pgtest.Open(t, configured).Read(t.Context(), &tables, "SELECT to_json(count(*)) FROM pg_stat_user_tables"); err != nil || tables != 0 {
		t.Errorf("the demo made %d tables in the configured database; %v", tables, err)
	}
}

// approveNewest is the lead's part of a ticket.
func (b *browser) approveNewest(act string) {
	b.t.Helper()
	b.logIn("lead")
	b.click(`a[href="/approvals"]`)
	b.do(chromedp.KeyEvent("jjk"))
	b.load(chromedp.KeyEvent("\r"))
	b.sees("#approve", act)
	b.click("#approve")
	b.sees("#state", "Done")
	b.click(`a[href^="/orders/"]`)
}

// Each ticket takes the agent two clicks from the search box.
func paidAndGotNothing(b *browser, demo *process) {
	b.click(`.top a[lang="en"]`)
	b.logIn("agent")
	b.search("I paid and got nothing! Order " + demo.says(`(\S+) +paid after staff closed it`))
	b.sees(".verdict", "CNY 99.00 arrived and nothing was delivered")
	b.click(".verdict .primary")
	b.sees("#effects", "30 days of membership")
	b.do(chromedp.KeyEvent("She wants the product."))
	b.click("#submit")

	b.approveNewest("Settle by delivering")
	eventually(b.t, "delivery", func() bool { b.load(chromedp.Reload()); return b.text("#delivery") == "Delivered" })
	b.sees(".reply", "was delivered to account")
}

func chargedTwice(b *browser, demo *process) {
	b.logIn("agent")
	b.search(demo.says(`(\S+) +charged twice on one order`))
	b.sees(".verdict", "Paid twice, delivered once")
	must(chromedp.CallBrowser(b.ctx, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted",
	}))
	for source, css := range map[string]string{"return the extra CNY 68.00": ".reply .copy", b.text(".crumbs .id"): ".crumbs .id"} {
		b.do(chromedp.Click(chromedp.CSS(css)))
		eventually(b.t, "copying "+source, func() bool {
			return strings.Contains(must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("navigator.clipboard.readText()", chromedp.EvalAwaitPromise))), source)
		})
	}
	b.click(".verdict .primary")
	b.sees("#effects", "the buyer keeps what was delivered")
	b.do(chromedp.KeyEvent("Two trade numbers."))
	b.click("#submit")

	b.approveNewest("Refund CNY 68.00")
	b.sees(".verdict", "the extra payment is refunded")
	b.sees(".facts:has(a[href^='/users/'])", "8,000 credits")
}

// inviteALead goes from the admin's form to a new lead with a second factor, and to the auditor's record of it.
func inviteALead(b *browser) {
	b.logIn("admin")
	b.click(".head .primary")
	b.fill("#email", "new@example.com")
	b.do(chromedp.Click(chromedp.CSS(`[value="lead"]`)))
	eventually(b.t, "the form says that it needs approval", func() bool { return b.text("#submit") == "Request the invitation" })
	b.fill("#reason", "Night shift")
	b.click("#submit")
	request := must(chromedp.Run(b.ctx, chromedp.Location()))
	b.logIn("lead")
	b.load(chromedp.Navigate(request))
	b.click("#approve")
	b.logIn("admin")
	b.load(chromedp.Navigate(request))
	b.click("#collect")

	b.load(chromedp.Navigate(b.text("#secret")))
	b.fill("#password", b.password)
	b.click("button.primary")
	b.click(`.me a[href="/preferences"]`)
	b.click("#enrol")
	if width := must(chromedp.Run(b.ctx, chromedp.Evaluate[int](`document.querySelector(".qr img").naturalWidth`))); width == 0 {
		b.t.Error("the QR code did not load")
	}
	b.fill("#code", must(totp.GenerateCode(b.text("#secret .id"), time.Now())))
	b.click("button.primary")
	recovery := strings.Fields(b.text("#recovery-codes"))[0]
	b.click("a.primary")
	b.logIn("new")
	b.fill("#code", recovery)
	b.click("button.primary")
	b.sees(".me", "Ops lead")

	b.logIn("auditor")
	b.load(chromedp.Navigate(b.url + "/audit?action=invite"))
	b.click(`a[href^="/audit/entries/"]`)
	b.sees("#story", "Night shift")
	b.click(`.crumbs a`)
	b.click(`.tabs a[href*="roles"]`)
	b.sees("table", "new@example.com")
}

// afterTheOutage has a lead go from a chart to its orders, see the waiting goodwill through, and read the bill with differences.
func afterTheOutage(b *browser) {
	b.logIn("lead2")
	b.sees("#side-provider", "fine")
	b.click(`.spans a[href$="week"]`)
	b.click(".chart.by_query > a")
	b.sees("table", "u_22002")

	b.load(chromedp.Navigate(b.url + "/incidents/runs/1"))
	b.click("#request")
	b.click("#approve")
	reaches := func(state string) {
		eventually(b.t, "the run is "+state, func() bool {
			b.load(chromedp.Navigate(b.url + "/incidents/runs/1"))
			return b.text("#state") == state
		})
	}
	reaches("Paused")
	b.sees("#through", "20 of")
	b.click("#resume")
	reaches("Done")

	b.load(chromedp.Navigate(b.url + "/reconciliation"))
	b.click("tr:has(.finding-repaired) a")
	b.sees("#differences", "QR0048812")
}
