package scenario

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/period"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

func rate(perSecond int) func(*config.Config) {
	return func(c *config.Config) { c.ProviderRate = perSecond }
}

// stuck makes orders that are paid at Alipay, which has told us nothing.
func (w *world) stuck(count int) (orders []string) {
	for i := range count {
		no, payment := w.paying(fmt.Sprint("s", i), "credits")
		w.payQuietly(payment)
		orders = append(orders, no)
	}
	return orders
}

// watched passes time with the monitor running.
func (w *world) watched(minutes int) {
	for range minutes {
		w.pass(time.Minute)
		w.ok(w.Jobs.Monitor.Tick(w.ctx))
	}
}

func (p person) declare(fields ...string) string {
	p.w.t.Helper()
	reply := p.post("/incidents", append(fields, "title", "Alipay is down", "starts_at", p.w.moment(-time.Hour), "reply_en", "Please wait.")...)
	equal(p.w, "declare", reply.Status, http.StatusSeeOther)
	return reply.Header.Get("Location")
}

func (w *world) moment(after time.Duration) string {
	return w.Clock.Now().Add(after).In(w.Parts.Zone).Format(period.MomentLayout)
}

func TestOutageUsesUpNoQueriesAndAlertsOnce(t *testing.T) {
	w := newWorld(t, rate(2000), func(c *config.Config) { c.MetricsToken = "a token of some length" })
	lead, agent := w.staff("lead"), w.staff("agent")
	orders := w.stuck(12)
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.watched(20)
	equal(w, "orders in review or closed, and cases", w.text("SELECT count(*) + (SELECT count(*) FROM cases) FROM orders WHERE state <> 'paying'"), "0")
	equal(w, "the most that a payment has used", w.text("SELECT max(greatest(queries, unknowns)) <= 1 FROM payments"), "true")
	if calls := w.Alipay.Calls(query); calls > 5+20*12 {
		t.Errorf("%d calls went through an open breaker", calls)
	}
	before := w.Alipay.Calls(query)
	for _, no := range orders {
		equal(w, "a re-query by hand", w.requestState(agent.act(no, "requery")), "failed query_unknown")
	}
	equal(w, "it shares the breaker", w.Alipay.Calls(query)-before <= 2, true)

	agent.sees("/orders/"+orders[11], "The buyer may have paid", "The provider has stopped answering")
	agent.sees("/orders", "Alipay: 100% of queries fail.")
	equal(w, "the lead's home", lead.sentTo("/"), "/health")
	lead.sees("/health", "Provider · in trouble", "Alipay has stopped answering", "Paying 12 CNY 816.00", "Queries failing 12", "No worker has run yet")
	w.pass(0)
	w.ok(w.Jobs.Monitor.Beat(w.ctx, "one"))
	lead.sees("/health?span=week", "1 worker is running", "Still paying 12 of 12 100%")
	link := regexp.MustCompile(`href="(/orders\?[^"]*signal=lingering[^"]*)"`).FindStringSubmatch(lead.get("/health").Body)[1]
	equal(w, "orders behind the number", strings.Count(lead.get(strings.NewReplacer("&amp;", "&").Replace(link)).Body, `href="/orders/PD`), 12)

	equal(w, "metrics with no token", must(rig.Do(w.ctx, nil, http.MethodGet, w.URL+"/metrics", "")).Status, http.StatusUnauthorized)
	w.holds(must(rig.Do(w.ctx, nil, http.MethodGet, w.URL+"/metrics", "", "Authorization", "Bearer a token of some length")).Body,
		`paydesk_breaker_open{provider="alipay"} 1`, `paydesk_backlog{cause="paying"} 12`, `paydesk_backlog_minor_units{cause="paying",currency="CNY"} 81600`,
		`paydesk_alert_firing{provider="alipay",rule="query_failures"} 1`, `paydesk_last_hour_ratio{figure="still_paying",provider="alipay"} 1`)

	w.Alipay.SetFaults(sandbox.Faults{})
	w.watched(1)
	equal(w, "delivered a minute later", w.text("SELECT sum(credits) FROM accounts"), "12000")
	w.watched(12)
	together(times(3, func() { w.ok(w.Jobs.Monitor.Tick(w.ctx)) })...)
	w.pass(0)
	equal(w, "messages", w.text("SELECT string_agg(concat_ws(' ', channel, topic, state), '; ' ORDER BY id) FROM messages WHERE topic LIKE 'alert%'"),
		"webhook alert.fired sent; mail alert.fired sent; webhook alert.resolved sent; mail alert.resolved sent")
	equal(w, "the banner", strings.Contains(agent.get("/orders").Body, "queries fail"), false)
	lead.sees("/health/alerts", "of queries fail", "Resolved")
	lead.sees("/health", "Provider · fine", "Settled only by query 12")
}

func TestPaymentsThatTheProviderRefusesToDiscussAreNoOutage(t *testing.T) {
	w := newWorld(t, rate(2000))
	w.stuck(6)
	w.Alipay.SetHook(func(method, _ string) string {
		return w.Alipay.Reply(method, `{"code":"40004","sub_code":"ACQ.INVALID_PARAMETER"}`)
	})
	w.pass(4 * time.Minute)
	equal(w, "cases", w.text("SELECT count(*) FROM cases"), "6")
}

func TestSmallHealthyShopRaisesNoAlert(t *testing.T) {
	w := newWorld(t, rate(2000))
	for i := range 30 {
		switch user := fmt.Sprint("u", i); i % 5 {
		case 0, 1:
			w.paying(user, "credits", `"expires_in":120`)
		case 2:
			_, payment := w.paying(user, "credits")
			w.payQuietly(payment)
		default:
			w.paid(user, "credits")
		}
		w.post("out_trade_no=nobody&sign=x")
		w.watched(1)
	}
	equal(w, "alerts", w.text("SELECT count(*) FROM alerts"), "0")
	lead := w.staff("lead")
	lead.sees("/health", "Success rate 18 of 30 60%", "Closed by timeout 12", "Settled only by query 6", "Signature failures 0")
	equal(w, "metrics that are not set up", lead.get("/metrics").Status, http.StatusNotFound)
}

func TestLeadsThresholdsAndTheBaseline(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead := w.staff("lead")
	form := strings.Fields("window_minutes 1 windows 2 least_sample 2 success 0 still_paying 35 query_failures 50 by_query 0 signature_failures 2 delivery_failures 10 unusual_use 10 least_use 10000")
	equal(w, "a bad number", lead.post("/health/alerts", append(form, "windows", "99")...).Status, http.StatusBadRequest)
	equal(w, "saved", lead.post("/health/alerts", form...).Status, http.StatusSeeOther)
	w.exec(`INSERT INTO tallies SELECT 60, date_trunc('hour', now() - interval '1 day'), 'alipay', signal, count, now()
		FROM (VALUES ('aged', 200), ('lingering', 40)) last_week (signal, count)`)
	for i := range 9 {
		for user := range 3 {
			_, payment := w.paying(fmt.Sprint("u", i, "x", user), "credits")
			w.post(strings.Replace(w.notice(payment), "68.00", "0.01", 1))
		}
		if w.watched(1); i == 0 {
			equal(w, "after one window", w.text("SELECT count(*) FROM alerts"), "0")
		}
	}
	equal(w, "alerts", w.text("SELECT string_agg(concat_ws(' ', rule, value, threshold), '; ' ORDER BY id) FROM alerts"), "signature_failures 3 2; still_paying 100 55")
}

func TestServersShareOneRateAndAnAgentGoesFirst(t *testing.T) {
	const perSecond = 10
	w := newWorld(t, rate(perSecond))
	agent, orders := w.staff("agent"), w.stuck(60)
	var mutex sync.Mutex
	var calls []time.Time
	w.Alipay.SetHook(func(string, string) string {
		mutex.Lock()
		defer mutex.Unlock()
		calls = append(calls, time.Now())
		return ""
	})
	last := w.order("late", "credits")
	w.payQuietly(w.checkout(last))
	w.Clock.Set(time.Now().Add(3 * time.Second))
	started := time.Now()
	w.anotherServer()
	w.anotherServer()
	w.eventually("the backlog moves", func() bool { return w.Alipay.Calls(query) >= 3 })
	equal(w, "the re-query", w.requestState(agent.act(last, "requery")), "done query_paid")
	equal(w, "it went before the backlog", w.Alipay.Calls(query) < len(orders), true)
	w.eventually("all are paid", func() bool { return w.text("SELECT count(*) FROM orders WHERE state <> 'paid'") == "0" })
	mutex.Lock()
	defer mutex.Unlock()
	for i, at := range calls {
		if soonest := time.Duration(i) * time.Second / perSecond; at.Sub(started) < soonest {
			t.Fatalf("call %d came after %v, and the rate allows it after %v", i, at.Sub(started), soonest)
		}
	}
}

func TestIncidentPausesClosingForASetTime(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, agent := w.staff("lead"), w.staff("agent")
	unopened, _ := w.paying("u1", "credits", `"expires_in":120`)
	waiting, payment := w.paying("u2", "credits", `"expires_in":120`)
	w.ok(w.Alipay.LogIn(payment))
	w.Alipay.SetHook(func(method, no string) string {
		if no != payment || method != query {
			return ""
		}
		return w.Alipay.Reply(method, `{"code":"10000","out_trade_no":"`+no+`","trade_status":"WAIT_BUYER_PAY"}`)
	})
	unstarted := w.order("u3", "credits", `"expires_in":120`)
	equal(w, "a pause with no end in sight", lead.post("/incidents", "title", "x", "starts_at", w.moment(0), "paused_until", w.moment(100*time.Hour)).Status, http.StatusBadRequest)
	page := lead.declare("provider", "alipay", "paused_until", w.moment(10*time.Minute))
	equal(w, "the form again", lead.declare("provider", "alipay"), page)
	w.pass(8 * time.Minute)
	agent.act(unopened, "requery")
	w.is(unopened, "paying processing")
	w.is(waiting, "paying processing")
	w.is(unstarted, "closed")
	equal(w, "close calls", w.Alipay.Calls(closing), 0)
	agent.sees("/orders/"+unopened, "Affected by an incident: Alipay is down", "Please wait.", "will not close by itself")
	equal(w, "a banner on another", strings.Contains(agent.get("/orders/"+unstarted).Body, "Affected by"), false)
	for _, path := range []string{"/incidents", page, page + "/edit", "/orders?incident=1"} {
		lead.sees(path)
	}
	w.Alipay.SetHook(nil)
	w.pass(20 * time.Minute)
	w.is(unopened, "closed closed")
	w.is(waiting, "closed closed")
	equal(w, "the reply, once the order is over", strings.Contains(agent.get("/orders/"+unopened).Body, "Please wait."), false)
	lead.post(page, "title", "Alipay is down", "provider", "alipay", "starts_at", w.moment(-time.Hour), "end", "now")
	w.pass(time.Minute)
	lead.sees(page, "Alipay is down Over")

	all := w.order("u4", "credits", `"expires_in":60`)
	lead.declare("paused_until", w.moment(5*time.Minute))
	w.pass(3 * time.Minute)
	w.is(all, "created")
	w.pass(3 * time.Minute)
	w.is(all, "closed")
}

func TestWeeklyReportOfTroubledOrders(t *testing.T) {
	w := newWorld(t, rate(2000))
	monday := time.Now().In(w.Parts.Zone)
	w.Clock.Set(monday.AddDate(0, 0, 8-int(monday.Weekday())))
	w.paid("fine", "credits")
	w.order("left", "credits", `"expires_in":60`)
	w.stuck(2)
	_, garbled := w.paying("garbled", "pro")
	w.Alipay.SetHook(func(_, no string) string { return map[string]string{garbled: "<html>"}[no] })
	w.Merchant.SetDown(true)
	w.paid("undelivered", "task")
	twice, first := w.paying("twice", "credits")
	w.ok(w.Alipay.Abandon(first))
	w.ok(w.Alipay.Pay(w.checkout(twice)))
	w.ok(w.Alipay.PayLate(first))
	w.pass(90 * time.Second)
	lead := w.staff("lead")
	lead.sees("/health/troubled", "no payment 1 CNY 68.00 0", "our query 2 CNY 136.00 0", "answer 1 CNY 99.00 1", "failed 1 CNY 80.00 1", "succeeded 1 CNY 68.00 1")
	equal(w, "the export", lines(lead.csv("/health/troubled/export"), "cause user_id still_open"),
		"buyer_left left no; no_notice s0 no; no_notice s1 no; query_failed garbled yes; not_delivered undelivered yes; charged_twice twice yes")
	equal(w, "another week", len(lead.csv("/health/troubled/export?week=2020-01-01")), 0)
	equal(w, "a bad day", lead.get("/health/troubled?week=x").Status, http.StatusBadRequest)
}
