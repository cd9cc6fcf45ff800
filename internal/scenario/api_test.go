package scenario

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paydesk/internal/rig"
)

func TestDoubleClickMakesOneOrderAndOnePayment(t *testing.T) {
	w := newWorld(t)
	race := func(path, body string) {
		var created, repeated atomic.Int64
		var first atomic.Value
		together(times(12, func() {
			reply := w.api(http.MethodPost, path, body)
			map[int]*atomic.Int64{201: &created, 200: &repeated}[reply.Status].Add(1)
			if other := first.Swap(reply.Body); other != nil {
				equal(w, "reply", reply.Body, other.(string))
			}
		})...)
		equal(w, path+" created and repeated", fmt.Sprint(created.Load(), repeated.Load()), "1 11")
	}
	race("/orders", `{"user_id":"u1","sku":"credits"}`)
	race("/orders", `{"user_id":"u2","sku":"credits","order_no":"A-1"}`)
	race("/orders/A-1/payments", pagePay)
	equal(w, "rows", w.text("SELECT (SELECT count(*) FROM orders) || ' ' || (SELECT count(*) FROM payments)"), "2 1")

	for _, other := range []string{`"user_id":"u3","sku":"credits"`, `"user_id":"u2","sku":"pro"`, `"user_id":"u2","sku":"credits","expires_in":60`} {
		equal(w, other, w.api(http.MethodPost, "/orders", `{"order_no":"A-1",`+other+`}`).Status, http.StatusConflict)
	}
}

func TestOrderKeepsTheVersionThatItWasSold(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	const dearer = `{"name":"New","amount":7000,"currency":"CNY","credits":5}`
	for range 2 {
		reply := w.api(http.MethodPut, "/products/credits", dearer)
		equal(w, "status", reply.Status, http.StatusOK)
		w.holds(reply.Body, `"version":2`)
	}
	equal(w, "a new product", w.api(http.MethodPut, "/products/fresh", dearer).Status, http.StatusCreated)
	w.ok(w.Alipay.Pay(payment))
	w.pass(0)
	equal(w, "amount", w.get(no).Amount, 6800)
	equal(w, "credits", w.credits("u1"), 1000)
	equal(w, "the next order", w.get(w.order("u1", "credits")).Amount, 7000)
}

func TestWhichOrderIsReplaced(t *testing.T) {
	w := newWorld(t)
	old, _ := w.expired("u1", "credits")
	equal(w, "another product", w.get(w.order("u1", "pro")).Replaces, "")
	equal(w, "the merchant says none", w.get(w.order("u1", "credits", `"replaces":""`, `"order_no":"none"`)).Replaces, "")
	equal(w, "another user's", w.api(http.MethodPost, "/orders", `{"user_id":"u2","sku":"credits","replaces":"`+old+`"}`).Status, http.StatusBadRequest)
	equal(w, "by name", w.get(w.order("u1", "credits", `"replaces":"`+old+`"`, `"order_no":"named"`)).Replaces, old)
	equal(w, "twice", w.api(http.MethodPost, "/orders", `{"user_id":"u1","sku":"credits","order_no":"again","replaces":"`+old+`"}`).Status, http.StatusConflict)

	w.expired("u3", "credits")
	w.pass(25 * time.Hour)
	equal(w, "after a day", w.get(w.order("u3", "credits")).Replaces, "")

	// The first of two expired orders is paid late, so the next purchase is a new one.
	_, payment := w.expired("u4", "credits")
	w.expired("u4", "credits")
	w.ok(w.Alipay.PayLate(payment))
	w.pass(0)
	w.paid("u4", "credits")
	equal(w, "credits", w.credits("u4"), 2000)
}

func TestMerchantCloses(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.ok(w.Alipay.LogIn(payment))
	for range 2 {
		equal(w, "close", w.api(http.MethodPost, "/orders/"+no+"/close", "").Status, http.StatusOK)
	}
	w.is(no, "closed closed")
	equal(w, "at Alipay", w.Alipay.Trade(payment).Status, "TRADE_CLOSED")
	equal(w, "pay a closed order", w.api(http.MethodPost, "/orders/"+no+"/payments", pagePay).Status, http.StatusConflict)
}

func TestBadCallsNameTheirCause(t *testing.T) {
	w := newWorld(t)
	w.order("u1", "credits", `"order_no":"A"`)
	w.ok(w.Call(w.ctx, http.MethodPut, "/products/yen", `{"name":"Yen","amount":80000,"currency":"JPY","credits":1}`, nil))
	w.order("u1", "yen", `"order_no":"Y"`)
	w.staff("agent").sees("/orders/Y", "80,000 JPY")
	for _, c := range []struct {
		call, body string
		status     int
		names      string
	}{
		{"PUT /products/p", `{"name":"P","amount":1.005,"currency":"CNY","credits":1}`, 400, "amount: This must be an integer, not number 1.005"},
		{"PUT /products/p", `{"name":"P","amount":0,"currency":"CNY","credits":1}`, 400, "amount:"},
		{"PUT /products/p", `{"name":"P","amount":1,"currency":"RMB","credits":1}`, 400, `"RMB"`},
		{"PUT /products/p", `{"name":"P","amount":1,"currency":"CNY","credit":1}`, 400, "credit:"},
		{"PUT /products/p", `{"name":"P","amount":1,"currency":"CNY"}`, 400, "must give something"},
		{"PUT /products/a%20b", `{"name":"P","amount":1,"currency":"CNY","credits":1}`, 400, "sku:"},
		{"POST /orders", `{"user_id":"u1","sku":"credits","amount":1}`, 400, "amount:"},
		{"POST /orders", `{"user_id":7,"sku":"credits"}`, 400, "user_id: This must be a string"},
		{"POST /orders", `{"user_id":"a\u0000b","sku":"credits"}`, 400, "user_id:"},
		{"POST /orders", `{"user_id":"u9","sku":"nothing"}`, 400, `no product "nothing"`},
		{"POST /orders", `{"user_id":"u9","sku":"credits","expires_in":0}`, 400, "expires_in:"},
		{"POST /orders", `{"user_id":"u9","sku":"credits","return_url":"javascript:alert(1)"}`, 400, "return_url:"},
		{"POST /orders", `{"user_id":"u9","sku":"credits","email":"nobody"}`, 400, "email:"},
		{"POST /orders", `{"user_id":"u9","sku":"credits"} {}`, 400, "one JSON object"},
		{"POST /orders", "{\"user_id\":\"\xff\"}", 400, "UTF-8"},
		{"POST /orders", strings.Repeat(" ", 100_000), 413, "64 KiB"},
		{"POST /orders/A/payments", `{"provider":"paypal","method":"swish"}`, 400, `"paypal"`},
		{"POST /orders/A/payments", `{"provider":"alipay","method":"swish"}`, 400, "method: Use one of: page, wap"},
		{"POST /orders/A/payments", `{"provider":"alipay","method":"wap","instalments":4}`, 400, "instalments: Use one of: 0, 3, 6, 12"},
		{"POST /orders/Y/payments", pagePay, 400, "JPY 80,000"},
		{"GET /orders/%00", "", 404, "no such order"},
		{"GET /nothing", "", 404, "nothing at this address"},
		{"DELETE /orders/A", "", 405, "kind of request"},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		reply := w.api(method, path, c.body)
		var problem struct {
			Status int
			Detail string
		}
		w.ok(json.Unmarshal([]byte(reply.Body), &problem))
		equal(w, c.call+" "+c.names, fmt.Sprint(reply.Status, problem.Status, reply.Header.Get("Content-Type")), fmt.Sprint(c.status, c.status, "application/problem+json"))
		w.holds(problem.Detail, c.names)
	}
	if stored := w.text("SELECT k FROM api_keys k"); strings.Contains(stored, w.APIKey[4:20]) {
		t.Errorf("the key is stored in the clear: %s", stored)
	}
}

func TestAmountsStayExact(t *testing.T) {
	w := newWorld(t)
	random := rand.New(rand.NewPCG(7, 7))
	amounts := []int{1, 29, 57, 110, 1990, 3280, 100_000}
	for range 20 {
		amounts = append(amounts, 1+random.IntN(100_000))
	}
	for _, fen := range amounts {
		w.product("any", fmt.Sprintf(`"amount":%d,"credits":1`, fen))
		no, payment := w.paid("u1", "any")
		equal(w, "Alipay is told", w.Alipay.Trade(payment).Amount, fmt.Sprintf("%d.%02d", fen/100, fen%100))
		w.is(no, delivered)
	}
}

func TestTimeZones(t *testing.T) {
	w := newWorld(t)
	agent, auditor := w.staff("agent"), w.staff("auditor")
	w.Clock.Set(time.Date(2027, 3, 31, 15, 55, 0, 0, time.UTC))
	no := w.order("u1", "credits", `"expires_in":900`)
	payment := must(w.Checkout(w.ctx, no, pagePay))
	created := must(time.Parse(time.RFC3339, w.text("SELECT to_json(created_at) #>> '{}' FROM orders")))
	w.holds(must(url.Parse(payment.PayURL)).Query().Get("biz_content"), fmt.Sprintf(`"time_expire":"2027-04-01 00:10:%02d"`, created.Second()))
	w.Clock.Set(time.Date(2027, 3, 31, 16, 5, 0, 0, time.UTC))
	w.ok(w.Alipay.Pay(payment.No))

	agent.sees("/orders/"+no, "Asia/Shanghai (UTC+8)", "2027-03-31 23:55:0", "2027-04-01 00:05:0")
	auditor.sees("/audit?from=2027-04-01&to=2027-04-01&action=view-order", no)
	for _, p := range []person{agent, auditor} {
		equal(w, "a wrong zone", p.post("/preferences", "time_zone", "Mars").Status, http.StatusBadRequest)
		p.post("/preferences", "time_zone", "America/New_York")
	}
	agent.sees("/orders?from=2027-03-31&to=2027-03-31", no, "2027-03-31 11:55:0", "America/New_York (UTC-4)")
	agent.sees("/orders?from=2027-04-01", "No orders match")
	auditor.sees("/audit?from=2027-04-01&action=view-order", "No entries match")
	w.holds(auditor.get("/audit/export?from=2027-03-31&to=2027-03-31").Body, "2027-03-31T12:05:0", "-04:00,America/New_York", no)
}

func TestAPIRoutesNeedAKey(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	for _, route := range w.routes() {
		method, path, _ := strings.Cut(route, " ")
		if !strings.HasPrefix(path, "/api/") || path == "/api/v1/openapi.json" {
			continue
		}
		for _, header := range []string{"", "Bearer", "Bearer wrong", "Basic " + w.APIKey} {
			reply := must(rig.Do(w.ctx, lead.Jar, method, w.URL+variable.ReplaceAllString(path, "x"), "{}", "Authorization", header))
			equal(w, route, reply.Status, http.StatusUnauthorized)
		}
	}
}

func TestUsersOrdersArePagedByCursor(t *testing.T) {
	w := newWorld(t)
	const user = "a/b 用户"
	var want []string
	for i := range 7 {
		want = append([]string{w.order(user, "credits", fmt.Sprintf(`"order_no":"L%d"`, i))}, want...)
	}
	w.order("another", "credits")
	w.ok(w.Alipay.Pay(w.checkout("L2")))
	w.exec("UPDATE orders SET created_at = '2027-01-01' WHERE user_id = ?", user)
	list := func(query string) (numbers []string, next string) {
		var page struct {
			Orders []rig.Order
			Next   string `json:"next_cursor"`
		}
		w.ok(w.Call(w.ctx, http.MethodGet, "/users/"+url.PathEscape(user)+"/orders?"+query, "", &page))
		for _, o := range page.Orders {
			numbers = append(numbers, o.No)
		}
		return numbers, page.Next
	}
	got, next := list("limit=3")
	w.order(user, "credits", `"order_no":"made-meanwhile"`)
	for next != "" {
		var more []string
		more, next = list("limit=2&cursor=" + next)
		got = append(got, more...)
	}
	equal(w, "orders", fmt.Sprint(got), fmt.Sprint(want))
	paid, _ := list("state=paid")
	equal(w, "paid orders", fmt.Sprint(paid), "[L2]")
	equal(w, "nobody's", strings.TrimSpace(w.api(http.MethodGet, "/users/nobody/orders", "").Body), `{"orders":[],"next_cursor":null}`)
	for query, field := range map[string]string{"limit=0": "limit", "limit=101": "limit", "limit=x": "limit", "cursor=x": "cursor", "cursor=1-2x": "cursor", "state=x": "state"} {
		w.holds(w.api(http.MethodGet, "/users/u1/orders?"+query, "").Body, `"status":400`, `"field":"`+field+`"`)
	}
}
