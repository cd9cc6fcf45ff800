package scenario

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/rig"
)

// change sends an admin's form, and gives the path of its request.
func (p person) change(name string, fields ...string) string {
	p.w.t.Helper()
	reply := p.tryChange(name, fields...)
	if reply.Status != http.StatusSeeOther {
		p.w.t.Fatalf("%s: %d %s", name, reply.Status, words(reply.Body))
	}
	p.sees(reply.Header.Get("Location"))
	return reply.Header.Get("Location")
}

func (p person) tryChange(name string, fields ...string) rig.Reply {
	p.sees("/admin/actions/" + name + "?" + fields[0] + "=" + fields[1])
	return p.post("/admin/actions/"+name, append(fields, "reason", "asked for")...)
}

var shownOnce = regexp.MustCompile(`id="secret">([^<]*)`)

// collect gives the link or key of a request, or nothing.
func (p person) collect(request string) string {
	return append(shownOnce.FindStringSubmatch(p.post(request).Body), "", "")[1]
}

func TestInvitationWorksOnce(t *testing.T) {
	w := newWorld(t, needsSecondFactor)
	admin, colleague := w.staff("admin"), w.staff("admin2")
	admin.enrol()
	colleague.enrol()
	request := admin.change("invite", "email", "New@Example.com", "role", "agent")
	equal(w, "another admin collects", colleague.collect(request), "")
	link := strings.TrimPrefix(admin.collect(request), w.URL)
	equal(w, "a second look", admin.collect(request), "")
	admin.sees("/admin", "new@example.com Support agent Invited")
	equal(w, "the link is stored", w.text("SELECT count(*) FROM (SELECT s::text FROM staff s UNION ALL SELECT a::text FROM audit a) x (t) WHERE t LIKE ?", "%"+link[len("/invite/"):]+"%"), "0")

	newcomer := w.browser()
	equal(w, "an empty password, before it is used", newcomer.post("/login", "email", "new@example.com", "password", "").Status, http.StatusUnauthorized)
	newcomer.sees(link, "new@example.com")
	equal(w, "a short password", newcomer.post(link, "password", "short").Status, http.StatusBadRequest)
	equal(w, "then", newcomer.post(link, "password", password).Header.Get("Location"), "/login/enrol")
	equal(w, "a second use", w.browser().post(link, "password", "another one").Status, http.StatusNotFound)
	secret, _ := newcomer.enrol()
	newcomer.sees("/orders", "new@example.com")

	link = strings.TrimPrefix(admin.collect(admin.change("reset-password", "email", "new@example.com")), w.URL)
	equal(w, "after a reset", newcomer.get("/orders").Status, http.StatusSeeOther)
	equal(w, "the link leaves the factor in place", newcomer.post(link, "password", password).Header.Get("Location"), "/login/code")
	admin.change("reset-second-factor", "email", "new@example.com")
	newcomer.post("/login/code", "code", w.code(secret))
	equal(w, "once that is reset", newcomer.logIn("new@example.com").Header.Get("Location"), "/login/enrol")

	link = strings.TrimPrefix(admin.collect(admin.change("invite", "email", "slow@example.com", "role", "auditor")), w.URL)
	w.Clock.Set(time.Now().Add(73 * time.Hour))
	equal(w, "an old link", w.browser().get(link).Status, http.StatusNotFound)
}

func TestWhatCouldMoveValueWaitsForALead(t *testing.T) {
	w := newWorld(t)
	admin, lead := w.staff("admin"), w.staff("lead")
	for _, name := range []string{"agent", "agent2", "lead2", "lead3"} {
		w.staff(name).enrol()
	}
	for _, c := range []struct {
		form  string
		waits bool
	}{
		{"invite email=a@example.com role=auditor", false}, {"invite email=l@example.com role=lead", true}, {"invite email=m@example.com role=admin", true},
		{"reset-second-factor email=agent@example.com", false}, {"reset-second-factor email=lead2@example.com", true},
		{"reset-password email=agent@example.com", false}, {"reset-password email=lead2@example.com", true},
		{"change-role email=agent2@example.com role=lead", true}, {"change-role email=agent2@example.com role=auditor", false},
		{"disable-staff email=lead3@example.com", false}, {"enable-staff email=lead3@example.com", true},
		{"create-api-key name=batch", true}, {"revoke-api-key key=2", false},
		{"put-product sku=new name=New price=9.90 currency=cny credits=10", true}, {"put-product sku=new name=Renamed price=9.9 currency=CNY credits=10", false},
		{"put-product sku=new name=Renamed price=9.91 currency=CNY credits=10", true}, {"put-product sku=new name=Renamed price=9.91 currency=CNY credits=10 days=1", true},
		{"set-rules agent_credits=100", true}, {"set-rules agent_credits=50", false},
		{"invite email=b@example.com role=agent", true}, {"reset-password email=agent@example.com", true},
		{"change-role email=a@example.com role=agent", true}, {"change-role email=lead2@example.com role=agent", false},
		{"set-rules agent_credits=0 lead_days=1", true},
		{"set-rules lead_days=1 agents_close=yes", true}, {"set-rules agents_close=no", false},
	} {
		form := strings.Fields(strings.ReplaceAll(c.form, "=", " "))
		const settings = "SELECT (SELECT sum(revision + 1) FROM staff) + (SELECT count(*) + count(revoked_at) FROM api_keys) + (SELECT count(*) FROM products) + (SELECT count(*) FROM rules)"
		before := w.text(settings)
		request := admin.change(form[0], form[1:]...)
		if c.waits {
			equal(w, c.form+" before approval", w.requestState(request)+w.text(settings)+admin.collect(request), "pending"+before)
			equal(w, "an admin approves", admin.post(request+"/approve").Status, http.StatusForbidden)
			lead.sees(request, "It could move value")
			lead.approve(request)
		}
		equal(w, c.form, fmt.Sprint(w.requestState(request), w.text(settings) != before), "done changedtrue")
	}
	for _, page := range []string{"/admin", "/admin/keys", "/admin/products", "/admin/rules", "/approvals"} {
		admin.sees(page)
	}
	w.holds(w.api(http.MethodPost, "/orders", `{"user_id":"u1","sku":"new"}`).Body, `"product_version":4`, `"amount":991`)
	w.holds(lines(w.staff("auditor").export("?action=change-role&outcome=done"), "target approver before after"),
		"agent2 lead role=agent status=active second_factor=true role=lead")
}

func TestKeyIsMadeOnlyWhenCollected(t *testing.T) {
	w := newWorld(t)
	admin, lead, agent := w.staff("admin"), w.staff("lead"), w.staff("agent")
	request := admin.change("create-api-key", "name", "batch")
	w.pass(0)
	w.holds(w.Mailbox.To(lead.Email)[0].Subject, "Create API key “batch”")
	equal(w, "an agent reads it", agent.get(request).Status, http.StatusForbidden)
	equal(w, "or sees it listed", strings.Contains(agent.get("/approvals?tray=all").Body, "batch"), false)
	lead.approve(request)
	equal(w, "the approver collects", lead.collect(request), "")
	w.ageLogins("verified_at", "16 minutes")
	equal(w, "an old login collects", admin.collect(request), "")
	w.APIKey = shownOnce.FindStringSubmatch(admin.post(request, "proof", password).Body)[1]
	no := w.order("u1", "credits")
	agent.askCredits(no, "5")
	equal(w, "an admin sees an order's request", strings.Contains(admin.get("/approvals?tray=all").Body, no), false)
	admin.change("revoke-api-key", "key", "2")
	equal(w, "once revoked", w.api(http.MethodGet, "/orders/"+no, "").Status, http.StatusUnauthorized)
}

func TestChangeToAnAccountHoldsOnItsNextRequestAnywhere(t *testing.T) {
	w := newWorld(t)
	admin, lead := w.staff("admin"), w.staff("lead")
	lead.URL = w.anotherServer()
	admin.change("change-role", "email", lead.Email, "role", "auditor")
	equal(w, "the old role and the new", fmt.Sprint(lead.get("/runbooks/mismatch").Status, lead.get("/audit").Status), "403 200")
	admin.change("disable-staff", "email", lead.Email)
	admin.change("enable-staff", "email", lead.Email)
	equal(w, "a login from before it was disabled", lead.get("/audit").Status, http.StatusSeeOther)
	if _, err := w.DB.ExecContext(w.ctx, "DELETE FROM staff"); err == nil || !strings.Contains(err.Error(), "cannot be changed") {
		t.Errorf("deleting staff: %v", err)
	}
}

func TestNobodyChangesThemselvesAndOneAdminRemains(t *testing.T) {
	w := newWorld(t)
	admin, lead := w.staff("admin"), w.staff("lead")
	for _, name := range []string{"change-role", "disable-staff", "reset-password"} {
		w.holds(admin.tryChange(name, "email", admin.Email, "role", "lead").Body, "Nobody changes their own account")
	}
	equal(w, "refusals", w.refusals("admin"), "3")
	lead.approve(admin.change("invite", "email", "not-yet@example.com", "role", "admin"))
	w.holds(fmt.Sprint(w.Directory.Disable(w.ctx, admin.Email)), "last admin")
	reset := admin.change("reset-password", "email", lead.Email)
	equal(w, "a lead approves a change to themselves", lead.post(reset+"/approve").Status, http.StatusForbidden)
	admin.post(reset + "/withdraw")
	equal(w, "withdrawn", w.requestState(reset), "withdrawn")

	second := w.staff("admin2")
	together(func() { admin.post("/admin/actions/disable-staff", "email", second.Email, "reason", "x") },
		func() {
			second.post("/admin/actions/change-role", "email", admin.Email, "role", "agent", "reason", "x")
		})
	equal(w, "admins left", w.text("SELECT count(*) FROM staff WHERE role = 'admin' AND NOT disabled AND password_hash <> ''"), "1")
}

func TestPromotionIsVoidIfTheAccountWasResetMeanwhile(t *testing.T) {
	w := newWorld(t)
	admin, lead, agent := w.staff("admin"), w.staff("lead"), w.staff("agent")
	promotion := admin.change("change-role", "email", agent.Email, "role", "lead")
	link := strings.TrimPrefix(admin.collect(admin.change("reset-password", "email", agent.Email)), w.URL)
	lead.approve(promotion)
	equal(w, "the promotion", w.requestState(promotion), "void setting_changed")
	lead.approve(admin.change("change-role", "email", agent.Email, "role", "lead"))
	equal(w, "the agent's link, once they are a lead", w.browser().get(link).Status, http.StatusNotFound)

	taken := w.staff("agent2")
	w.browser().post(strings.TrimPrefix(admin.collect(admin.change("reset-password", "email", taken.Email)), w.URL), "password", password)
	lead.sees(admin.change("change-role", "email", taken.Email, "role", "lead"), "admin@example.com collected a link into this account")
}

func TestSplitGrantsStayWithinTheAllowance(t *testing.T) {
	w := newWorld(t)
	admin, lead, agent := w.staff("admin"), w.staff("lead"), w.staff("agent")
	lead.approve(admin.change("set-rules", "agent_credits", "500", "agents_close", "yes"))
	var grants []func()
	for i := range 16 {
		no := w.order(fmt.Sprint("u", i%4), "credits")
		grants = append(grants, func() { agent.act(no, "compensate", "credits", "100", "reason", fmt.Sprint("part ", i)) })
	}
	together(grants...)
	equal(w, "granted, and waiting", w.text("SELECT (SELECT sum(credits) FROM accounts) || ' ' || count(*) FROM requests WHERE state = 'pending'"), "500 11")

	w.Merchant.SetDown(true)
	no, _ := w.paid("u9", "task")
	agent.sees("/orders/"+no+"/actions/compensate", "500 of 500 credits", "Request compensation")
	w.pass(25 * time.Hour)
	for form, want := range map[string]string{"credits 501": "pending", "days 1": "pending", "credits 1 purpose in_place": "pending", "credits 400": "done granted"} {
		equal(w, form, w.requestState(agent.act(no, "compensate", append(strings.Fields(form), "reason", "x")...)), want)
	}
	equal(w, "a lead's own grant", w.requestState(lead.askCredits(no, "1")), "pending")
	agent.sees("/orders/"+no+"/actions/refund", "Given 400 credits")
	equal(w, "an agent closes", w.requestState(agent.act(w.order("u8", "credits"), "close", "reason", "x")), "done closed")
}

func TestBuyersDetailsAreMaskedLoggedAndErasable(t *testing.T) {
	w := newWorld(t)
	agent, lead, auditor, admin := w.staff("agent"), w.staff("lead"), w.staff("auditor"), w.staff("admin")
	alipay, _ := w.paid("u1", "credits", `"email":"li.wei@example.org"`)
	swish, payment := w.queued("u1", swishPay, `"email":"li.wei@example.org"`)
	w.pass(0)
	w.ok(w.Swedbank.Pay(payment))
	w.pass(0)
	const typed = "Li.Wei@example.org rang from 070-123 45 67"
	agent.post("/orders/"+swish+"/notes", "note", typed)
	request := agent.act(swish, "refund", "amount", "1", "reason", typed, "ticket", typed)
	lead.post(request+"/approve", "comment", typed)
	details := regexp.MustCompile(`(?i)li\.wei|123 ?45 ?67|buy\*\*\*`)
	for _, path := range []string{"/orders/" + alipay, "/orders/" + swish, "/users/u1", request, "/inbox", "/audit/export?format=jsonl", "/exports/orders"} {
		equal(w, path, details.FindString(auditor.get(path).Body), "")
	}
	agent.sees("/orders/"+swish, "l•••@example.org Show", "•••4567 Show")
	for _, c := range [][3]string{{swish, "email", "li.wei"}, {swish, "phone", "1234567"}, {alipay, "payer", "buy***"}} {
		equal(w, c[1], fmt.Sprint(details.FindAllString(agent.post("/orders/"+c[0], "reveal", c[1]).Body, -1)), "["+c[2]+"]")
	}
	equal(w, "reveals", lines(auditor.export("?action=reveal-contact"), "actor detail"), "agent E-mail; agent Mobile number; agent Payer account")

	before := auditor.verify("", tlog.Tree{})
	const again = `{"user_id":"u1","sku":"pro","order_no":"again","email":"li.wei@example.org"}`
	w.api(http.MethodPost, "/orders", again)
	admin.post("/admin/actions/erase-buyer", "user", "u1", "reason", "li.wei@example.org asked for it")
	equal(w, "the merchant's repeated call", w.api(http.MethodPost, "/orders", again).Status, http.StatusOK)
	agent.act(alipay, "requery")
	w.pass(time.Minute)
	for table := range strings.FieldsSeq(w.text("SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'")) {
		equal(w, "left in "+table, details.FindString(w.text("SELECT string_agg(t::text, '') FROM "+table+" t")), "")
	}
	auditor.verify("", before.Tree)
}
