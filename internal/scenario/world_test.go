package scenario

import (
	"context"
	"flag"
	"fmt"
	"html"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/app"
	"paydesk/internal/authz"
	"paydesk/internal/check"
	"paydesk/internal/config"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres/pgtest"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const (
	password  = "correct horse"
	pagePay   = `{"provider":"alipay","method":"page"}`
	swishPay  = `{"provider":"swedbank","method":"swish","phone":"070-123 45 67"}`
	hostedPay = `{"provider":"swedbank","method":"page"}`
	query     = "alipay.trade.query"
	closing   = "alipay.trade.close"
)

var (
	keys   sandbox.Keys
	keyDir string
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Verbose() {
		slog.SetLogLoggerLevel(slog.LevelError)
	} else {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	var err error
	if keyDir, err = os.MkdirTemp("", "paydesk-keys-"); err == nil {
		keys, err = sandbox.NewKeys(keyDir)
	}
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(keyDir) }()
	pgtest.Main(m)
}

// world is one test's Paydesk. Background work runs only in pass, unless the test starts workers.
type world struct {
	*rig.Rig
	t     *testing.T
	ctx   context.Context
	proxy *pgtest.Proxy
	// broken is set by a test that breaks the promises on purpose.
	broken bool
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	return must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newWorld starts a Paydesk whose logins need no second factor, unless a change to its settings says so.
func newWorld(t *testing.T, changes ...func(*config.Config)) *world {
	t.Helper()
	t.Parallel()
	w := &world{t: t, ctx: t.Context(), proxy: pgtest.NewProxy(t, pgtest.Migrated(t))}
	listener := listen(t)
	settings := config.Config{PublicURL: "http://" + listener.Addr().String(), Zone: must(config.LoadZone("Asia/Shanghai")), KeyDir: keyDir, SignIn: config.WithoutSecondFactor()}
	for _, change := range changes {
		change(&settings)
	}
	w.Rig = must(rig.Start(w.ctx, pgtest.Open(t, w.proxy.URL), listener, keys, app.Parts{Config: settings, HashCost: bcrypt.MinCost}))
	t.Cleanup(func() {
		w.ok(w.Stop())
		if breaches := w.breaches(); len(breaches) > 0 && !w.broken {
			t.Errorf("the promises do not hold:\n%s", strings.Join(breaches, "\n"))
		}
	})
	w.Inspect = w.checkAgainstOpenAPI
	w.ok(w.CreateKey(w.ctx, "shop"))
	w.product("credits", `"amount":6800,"credits":1000`)
	w.product("pro", `"amount":9900,"credits":300,"membership_days":30`)
	w.product("task", `"amount":8000,"webhook":true`)
	w.ok(w.Call(w.ctx, http.MethodPut, "/products/kronor", `{"name":"Nordic","amount":6800,"currency":"SEK","credits":1000}`, nil))
	return w
}

func (w *world) breaches() (found []string) {
	_, _ = w.Jobs.Sealer.Seal(context.WithoutCancel(w.ctx)) // If it refuses, the check says why.
	w.ok(check.Run(context.WithoutCancel(w.ctx), w.DB, w.Parts.Keys.PublicKey, func(b check.Breach) { found = append(found, b.String()) }))
	return found
}

// anotherServer starts a second process's worth of Paydesk on the same database, with workers.
func (w *world) anotherServer() (url string) {
	db := pgtest.Open(w.t, w.proxy.URL)
	db.Now = w.Clock.Now
	listener, server := listen(w.t), app.New(db, w.Parts)
	done := make(chan error, 1)
	go func() { done <- server.Serve(w.ctx, listener, true) }()
	w.t.Cleanup(func() { w.ok(<-done) })
	return "http://" + listener.Addr().String()
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) eventually(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("never happened: %s", what)
		}
	}
}

// together runs the steps at the same moment.
func together(steps ...func()) {
	var group sync.WaitGroup
	gate := make(chan struct{})
	for _, step := range steps {
		group.Go(func() { <-gate; step() })
	}
	close(gate)
	group.Wait()
}

func times(n int, step func()) (steps []func()) {
	for range n {
		steps = append(steps, step)
	}
	return steps
}

func (w *world) pass(d time.Duration) { w.t.Helper(); w.ok(w.Pass(w.ctx, d)) }

func (w *world) api(method, path, body string) rig.Reply {
	return must(w.API(w.ctx, method, path, body))
}

func (w *world) product(sku, fields string) {
	w.t.Helper()
	w.ok(w.Call(w.ctx, http.MethodPut, "/products/"+sku, fmt.Sprintf(`{"name":"%s 套餐","currency":"CNY",%s}`, sku, fields), nil))
}

// order creates an order; more are further JSON members.
func (w *world) order(user, sku string, more ...string) string {
	w.t.Helper()
	var o rig.Order
	members := append([]string{fmt.Sprintf(`"user_id":%q,"sku":%q`, user, sku)}, more...)
	w.ok(w.Call(w.ctx, http.MethodPost, "/orders", "{"+strings.Join(members, ",")+"}", &o))
	return o.No
}

func (w *world) checkout(orderNo string) string { return must(w.Checkout(w.ctx, orderNo, pagePay)).No }

// paying is an order whose buyer has the cashier open.
func (w *world) paying(user, sku string, more ...string) (orderNo, paymentNo string) {
	w.t.Helper()
	orderNo = w.order(user, sku, more...)
	return orderNo, w.checkout(orderNo)
}

// paid is an order whose notice has come and whose first delivery attempts are made.
func (w *world) paid(user, sku string, more ...string) (orderNo, paymentNo string) {
	w.t.Helper()
	orderNo, paymentNo = w.paying(user, sku, more...)
	w.ok(w.Alipay.Pay(paymentNo))
	w.pass(0)
	return orderNo, paymentNo
}

func (w *world) payQuietly(paymentNo string) {
	w.t.Helper()
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.Pay(paymentNo))
	w.Alipay.SetFaults(sandbox.Faults{})
}

// notice is a signed notice that the payment is paid, with some fields changed.
func (w *world) notice(paymentNo string, changes ...string) string {
	trade := w.Alipay.Trade(paymentNo)
	if trade.Status = "TRADE_SUCCESS"; trade.TradeNo == "" {
		trade.TradeNo = "2027" + paymentNo
	}
	fields := w.Alipay.Notice(trade)
	for i := 0; i < len(changes); i += 2 {
		fields.Set(changes[i], changes[i+1])
	}
	return w.Alipay.Sign(fields)
}

func (w *world) post(notice string) bool { return w.Alipay.Post(w.URL+"/callbacks/alipay", notice) }

func (w *world) notify(paymentNo string, changes ...string) {
	w.t.Helper()
	if !w.post(w.notice(paymentNo, changes...)) {
		w.t.Errorf("the notice %v was not acknowledged", changes)
	}
}

func (w *world) get(orderNo string) (o rig.Order) {
	w.t.Helper()
	w.ok(w.Call(w.ctx, http.MethodGet, "/orders/"+orderNo, "", &o))
	return o
}

// story is an order in a line: its state, its payments' states, its deliveries and its open cases.
func (w *world) story(orderNo string) string {
	o := w.get(orderNo)
	words := []string{o.State}
	for _, p := range o.Payments {
		words = append(words, p.State)
	}
	for _, d := range o.Deliveries {
		words = append(words, d.Kind+":"+d.State)
	}
	return strings.Join(words, " ") + w.text(`SELECT string_agg(' case:' || kind, '' ORDER BY kind) FROM cases
		WHERE closed_at IS NULL AND order_id = (SELECT id FROM orders WHERE order_no = ?)`, orderNo)
}

func (w *world) is(orderNo, story string) { w.t.Helper(); equal(w, "order", w.story(orderNo), story) }

func (w *world) credits(user string) int64 {
	var balance struct{ Credits int64 }
	w.ok(w.Call(w.ctx, http.MethodGet, "/users/"+user+"/balance", "", &balance))
	return balance.Credits
}

// text runs a query for one value.
func (w *world) text(query string, args ...any) (value string) {
	w.t.Helper()
	w.ok(w.DB.QueryRowContext(w.ctx, "SELECT coalesce(("+query+")::text, '')", args...).Scan(&value))
	return value
}

func (w *world) exec(query string, args ...any) {
	w.t.Helper()
	_, err := w.DB.ExecContext(w.ctx, query, args...)
	w.ok(err)
}

// person is a member of staff at a browser.
type person struct {
	rig.Person
	w *world
}

// staff adds someone and logs them in. Their role is their name without its digits.
func (w *world) staff(name string) person {
	w.t.Helper()
	w.ok(w.Directory.Add(w.ctx, name+"@example.com", authz.Role(strings.TrimRight(name, "0123456789")), password))
	return person{must(w.LogIn(w.ctx, name+"@example.com", password)), w}
}

func (p person) get(path string) rig.Reply { return p.whole(must(p.Get(p.w.ctx, path))) }

func (p person) post(path string, fields ...string) rig.Reply {
	return p.whole(must(p.Post(p.w.ctx, path, fields...)))
}

// whole fails the test for any page with a missing or misfilled message.
func (p person) whole(reply rig.Reply) rig.Reply {
	for _, flaw := range []string{i18n.Missing, "%!", "ZgotmplZ"} {
		if _, after, found := strings.Cut(reply.Body, flaw); found {
			p.w.t.Errorf("the page holds %s%.60s", flaw, after)
		}
	}
	return reply
}

func (p person) act(orderNo, name string, fields ...string) (request string) {
	return must(p.Act(p.w.ctx, orderNo, name, fields...))
}

func (p person) approve(request string) {
	p.w.t.Helper()
	equal(p.w, "approve", p.post(request+"/approve").Status, http.StatusSeeOther)
}

var (
	tags   = regexp.MustCompile(`<[^>]*>`)
	spaces = regexp.MustCompile(`\s+`)
)

func words(page string) string {
	return html.UnescapeString(spaces.ReplaceAllString(tags.ReplaceAllString(page, " "), " "))
}

// sees checks a page's English text, and that its Chinese form is whole.
func (p person) sees(path string, texts ...string) {
	p.w.t.Helper()
	p.whole(must(rig.Do(p.w.ctx, p.Jar, http.MethodGet, p.URL+path, "", "Accept-Language", "zh-CN")))
	reply := p.get(path)
	equal(p.w, path, reply.Status, http.StatusOK)
	p.w.holds(words(reply.Body), texts...)
}

func (w *world) holds(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%q is not in: %.2000s", part, spaces.ReplaceAllString(text, " "))
		}
	}
}

func (w *world) requestState(request string) string {
	return w.text("SELECT trim(state || ' ' || result) FROM requests WHERE id = ?", strings.TrimPrefix(request, "/approvals/"))
}
