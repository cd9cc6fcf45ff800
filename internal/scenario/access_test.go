package scenario

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/mux"

	"paydesk/internal/action"
	"paydesk/internal/rig"
	"paydesk/internal/staff"
)

var variable = regexp.MustCompile(`\{\w+\}`)

// routes lists the router's own routes, with each action as a route of its own.
func (w *world) routes() (routes []string) {
	w.ok(w.Router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		name := must(route.GetMethods())[0] + " " + must(route.GetPathTemplate())
		if !strings.Contains(name, "{name}") {
			routes = append(routes, name)
			return nil
		}
		for _, act := range action.Names() {
			under := "/orders/"
			switch {
			case act == "attach" || act == "dismiss":
				under = "/cases/"
			case strings.HasSuffix(act, "-subscription"):
				under = "/subscriptions/"
			case slices.Contains(adminActions, act):
				under = "/admin/"
			}
			if strings.Contains(name, under) {
				routes = append(routes, strings.Replace(name, "{name}", act, 1))
			}
		}
		return nil
	}))
	return routes
}

const (
	anyone  = "anyone"
	readers = "agent lead auditor"
	doers   = "agent lead"
	allFour = "agent lead auditor admin"
)

var adminActions = strings.Fields(`invite change-role disable-staff enable-staff reset-second-factor reset-password
	create-api-key revoke-api-key put-product set-rules erase-buyer bulk-run`)

const overseers = "lead auditor"

// A route that is missing here fails the test.
var allowed = map[string]string{
	"GET /healthz": anyone, "GET /readyz": anyone, "GET /static/{file}": anyone, "GET /login": anyone, "POST /login": anyone,
	"POST /callbacks/alipay": anyone, "GET /pay/{token}": anyone, "POST /pay/{token}": anyone,
	"GET /pay/{token}/return": anyone, "GET /pay/{token}/status": anyone, "GET /pay/{token}/status.json": anyone, "GET /pay/{token}/check": anyone,
	"GET /pay/{token}/success": anyone, "GET /pay/{token}/failed": anyone, "GET /pay/{token}/expired": anyone, "POST /pay/{token}/again": anyone, "POST /pay/{token}/abandon": anyone,
	"POST /callbacks/swedbank": anyone, "POST /callbacks/swedbank/{payment_no}/{key}": anyone, "POST /callbacks/alipay/{payment_no}/{key}": anyone,

	"GET /": allFour, "GET /preferences": allFour, "POST /preferences": allFour, "POST /logout": allFour,
	"GET /search": readers, "GET /orders": readers, "GET /orders/{order_no}": readers, "GET /users/{user_id}": readers,
	"GET /approvals": allFour, "GET /approvals/{id}": readers,

	"GET /orders/{order_no}/actions/requery": doers, "POST /orders/{order_no}/actions/requery": doers,
	"GET /orders/{order_no}/actions/retry-fulfillment": doers, "POST /orders/{order_no}/actions/retry-fulfillment": doers,
	"GET /orders/{order_no}/actions/close": doers, "POST /orders/{order_no}/actions/close": doers,
	"GET /orders/{order_no}/actions/compensate": doers, "POST /orders/{order_no}/actions/compensate": doers,
	"GET /orders/{order_no}/actions/refund": doers, "POST /orders/{order_no}/actions/refund": doers,
	"GET /orders/{order_no}/actions/settle": doers, "POST /orders/{order_no}/actions/settle": doers,
	"GET /orders/{order_no}/actions/reissue": doers, "POST /orders/{order_no}/actions/reissue": doers,
	"GET /orders/{order_no}/actions/adjust": doers, "POST /orders/{order_no}/actions/adjust": doers, "GET /usage": readers, "GET /admin/prices": "admin",
	"GET /subscriptions/{subscription_no}":                              readers,
	"GET /subscriptions/{subscription_no}/actions/requery-subscription": doers, "POST /subscriptions/{subscription_no}/actions/requery-subscription": doers,
	"GET /subscriptions/{subscription_no}/actions/cancel-subscription": doers, "POST /subscriptions/{subscription_no}/actions/cancel-subscription": doers,
	"GET /cases/{id}/actions/attach": doers, "POST /cases/{id}/actions/attach": doers,
	"GET /cases/{id}/actions/dismiss": doers, "POST /cases/{id}/actions/dismiss": doers,

	"GET /cases": readers, "GET /cases/{id}": readers, "GET /inbox": readers, "POST /views": readers, "POST /views/delete": readers,
	"POST /orders/{order_no}/notes": doers, "POST /orders/{order_no}/cases": doers, "POST /cases/{id}/notes": doers,
	"POST /cases/{id}/take": doers, "POST /cases/{id}/hand-over": doers, "POST /cases/{id}/close": doers,
	"GET /runbooks/{kind}": "lead", "POST /runbooks/{kind}": "lead",

	"POST /approvals/{id}/approve": "lead", "POST /approvals/{id}/reject": "lead",
	"POST /approvals/{id}/withdraw": "", // Only its requester, who is none of these.

	"GET /health": overseers, "GET /health/alerts": overseers, "POST /health/alerts": "lead", "GET /health/troubled": overseers, "GET /health/troubled/export": overseers,
	"GET /incidents": readers, "GET /incidents/{id}": readers, "GET /incidents/new": "lead", "GET /incidents/{id}/edit": "lead", "POST /incidents": "lead", "POST /incidents/{id}": "lead",
	"GET /incidents/runs": overseers, "GET /incidents/runs/{id}": overseers, "GET /incidents/runs/{id}/export": overseers,
	"GET /incidents/runs/new": "lead", "POST /incidents/runs": "lead", "POST /incidents/runs/{id}": "lead", "POST /incidents/runs/{id}/{move}": "lead",
	"GET /reconciliation": overseers, "POST /reconciliation": "lead", "GET /reconciliation/{id}": overseers, "GET /reconciliation/{id}/export": overseers,

	"GET /audit": "auditor", "GET /audit/export": "auditor", "GET /admin": "admin",
	"GET /admin/keys": "admin", "GET /admin/products": "admin", "GET /admin/rules": "admin",
	"POST /approvals/{id}": "", // Only the admin who asked, and this request is about an order.
	"GET /audit/proof":     "auditor", "GET /audit/checkpoint": "auditor", "GET /audit/entries/{id}": "auditor",
	"GET /audit/reports/{report}": "auditor", "GET /audit/reports/{report}/export": "auditor", "GET /exports/orders": "lead auditor",
	"POST /orders/{order_no}": doers, "POST /preferences/password": allFour, "POST /preferences/second-factor": allFour,
	"GET /invite/{token}": anyone, "POST /invite/{token}": anyone,
	"GET /login/enrol": allFour, "POST /login/enrol": allFour, "GET /login/qr.png": allFour, "GET /login/code": allFour, "POST /login/code": allFour,
}

func TestEveryRoleAgainstEveryRoute(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paid("u1", "credits")
	w.notify(payment, "total_amount", "1.00")
	requester := w.staff("agent9")
	for _, role := range strings.Fields(allFour) {
		w.staff(role)
	}
	for _, route := range w.routes() {
		method, pattern, _ := strings.Cut(route, " ")
		who, listed := allowed[route]
		if strings.HasPrefix(pattern, "/api/") {
			continue // TestAPIRoutesNeedAKey covers these.
		}
		if strings.HasPrefix(pattern, "/admin/actions/") {
			who, listed = "admin", true
		}
		if pattern == "/admin/actions/bulk-run" {
			who = "lead"
		}
		if !listed {
			t.Errorf("%s is not in the table", route)
		}
		for _, role := range append(strings.Fields(allFour), "nobody") {
			visitor := person{rig.Person{URL: w.URL}, w}
			if role != "nobody" {
				visitor.Person = must(w.LogIn(w.ctx, role+"@example.com", password))
			}
			id := strings.TrimPrefix(requester.askCredits(no, "1"), "/approvals/")
			path := variable.ReplaceAllString(strings.NewReplacer("/cases/{id}", "/cases/1", "{report}", "value", "{kind}", "mismatch", "{order_no}", no, "{user_id}", "u1", "{id}", id).Replace(pattern), "x")
			before := w.refusals(role)
			reply := visitor.whole(must(rig.Do(w.ctx, visitor.Jar, method, w.URL+path, "")))

			got := "allowed"
			switch {
			case reply.Status >= http.StatusInternalServerError:
				got = "an error"
			case reply.Status == http.StatusForbidden && w.refusals(role) != before:
				got = "refused and logged"
			case reply.Status == http.StatusForbidden:
				got = "refused silently"
			case strings.HasPrefix(reply.Header.Get("Location"), "/login") && (role == "nobody" || (path != "/logout" && path != "/preferences/second-factor")):
				got = "sent to log in"
			}
			want := "refused and logged"
			if who == anyone || slices.Contains(strings.Fields(who), role) {
				want = "allowed"
			} else if role == "nobody" {
				want = "sent to log in"
			}
			equal(w, role+" at "+route, got, want)
		}
	}
}

func TestLoginIsThrottledAndSaysNothingOfAccounts(t *testing.T) {
	w := newWorld(t)
	w.staff("lead")
	stranger := person{rig.Person{URL: w.URL}, w}
	for _, email := range []string{"lead@example.com", "nobody@example.com"} {
		var checked atomic.Int64
		together(times(12, func() {
			reply := stranger.post("/login", "email", email, "password", "guess")
			if reply.Status == http.StatusUnauthorized && strings.Contains(reply.Body, "or the password is wrong") {
				checked.Add(1)
			}
		})...)
		equal(w, "guesses checked for "+email, checked.Load(), 5)
	}
	equal(w, "while throttled", stranger.post("/login", "email", "lead@example.com", "password", password).Status, http.StatusTooManyRequests)
	_, err := w.Directory.Login(w.ctx, "lead@example.com", password, staff.Client{Address: "192.0.2.7"})
	w.ok(err)

	w.Clock.Set(time.Now().Add(16 * time.Minute))
	for next, want := range map[string]string{"/orders?state=paid": "/orders?state=paid", "//evil.example": "/", `/\evil.example`: "/", "https://evil.example": "/"} {
		equal(w, next, stranger.post("/login", "email", " Lead@Example.com", "password", password, "next", next).Header.Get("Location"), want)
	}
	if log := w.text("SELECT string_agg(a::text, '') FROM audit a"); strings.Contains(log, "guess") || strings.Contains(log, "nobody@") {
		t.Errorf("typed text reached the log: %s", log)
	}
}

func TestSessions(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	site := must(url.Parse(w.URL))
	cookies := agent.Jar.Cookies(site)
	equal(w, "tokens stored in the clear", w.text("SELECT count(*) FROM sessions WHERE token_hash = ?", cookies[0].Value), "0")
	copied := person{rig.Person{URL: w.anotherServer(), Jar: must(cookiejar.New(nil))}, w}
	copied.Jar.SetCookies(site, cookies)
	equal(w, "on another server", copied.get("/orders").Status, http.StatusOK)

	together(append(times(10, func() { copied.get("/orders") }), func() { agent.post("/logout") })...)
	equal(w, "after logout", copied.get("/orders").Status, http.StatusSeeOther)

	agent.Person = must(w.LogIn(w.ctx, agent.Email, password))
	w.exec("UPDATE sessions SET expires_at = now()")
	equal(w, "after its lifetime", agent.get("/orders").Status, http.StatusSeeOther)
}

func TestCrossOriginFormsAreRefused(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	no := w.order("u1", "credits")
	for _, header := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://evil.example"}} {
		for _, path := range []string{"/orders/" + no + "/actions/close", "/login"} {
			reply := must(rig.Do(w.ctx, lead.Jar, http.MethodPost, w.URL+path, "reason=x", header[0], header[1], "Content-Type", "application/x-www-form-urlencoded"))
			equal(w, fmt.Sprint(path, header), reply.Status, http.StatusForbidden)
		}
	}
	w.is(no, "created")
	equal(w, "refusals logged", w.refusals("lead"), "6")
	w.holds(lead.get("/orders").Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'", "form-action 'self'")
}

func TestReadinessFollowsTheDatabase(t *testing.T) {
	w := newWorld(t)
	visitor := person{rig.Person{URL: w.URL}, w}
	w.proxy.CutAt("SELECT")
	equal(w, "alive", visitor.get("/healthz").Status, http.StatusOK)
	equal(w, "ready without a database", visitor.get("/readyz").Status, http.StatusServiceUnavailable)
	w.proxy.CutAt("")
	equal(w, "ready", visitor.get("/readyz").Status, http.StatusOK)
}
