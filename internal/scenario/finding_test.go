package scenario

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/width"
)

func (p person) search(text string) string {
	reply := p.get("/search?q=" + url.QueryEscape(text))
	if reply.Status == http.StatusSeeOther {
		return reply.Header.Get("Location")
	}
	return fmt.Sprint(reply.Status)
}

func TestPastedIdentifiers(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, payment := w.paid("Buyer_7", "credits", `"order_no":"Shop-2027_ab"`)
	for id, page := range map[string]string{
		no: "/orders/" + no, payment: "/orders/" + no, w.Alipay.Trade(payment).TradeNo: "/orders/" + no, "Buyer_7": "/users/Buyer_7",
	} {
		for _, pasted := range []string{
			id, "  " + id + "\r\n", "#" + id, "＃ " + id, strings.ToLower(id), strings.ToUpper(id), width.Widen.String(id),
			"\uFEFF" + id[:3] + "\u200B" + id[3:] + "\u2060", id[:4] + " " + id[4:], `"` + id + `"`, "'" + id, id + "\x00",
			"订单号：" + id + "，请帮忙查一下。", "Hi, my order (" + id + ") never came.", strings.ReplaceAll(id, "-", "–"),
		} {
			equal(w, fmt.Sprintf("%q", pasted), agent.search(pasted), page)
		}
	}
	for _, harmless := range []string{"", "%", "_", "Shop-2027_a_", "Shop-2027_a", "Shop%", "'; --", `\`, `{"a"}`, "?", "\x00", "\xff", "<script>"} {
		equal(w, fmt.Sprintf("%q", harmless), agent.search(harmless), "200")
	}
	equal(w, "too long", agent.search(strings.Repeat("a", 2001)), "400")

	other := w.order("someone", "credits", `"order_no":"shop-2027_AB"`)
	equal(w, "the same letter case wins", agent.search(other), "/orders/"+other)
	agent.sees("/search?q=SHOP-2027_AB", no, other)
}

func TestUsersTextStaysText(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	const user = `张三/../<img src=x>?a=1#'"%`
	no, _ := w.paid(user, "credits")
	page := agent.search(user)
	agent.sees(page, user, no)
	for _, path := range []string{page, "/orders", "/orders/" + no, "/orders?user=" + url.QueryEscape(user)} {
		if body := agent.get(path).Body; strings.Contains(body, "<img src=x>") || !strings.Contains(html.UnescapeString(body), page) {
			t.Errorf("%s shows the user as markup, or does not link to them", path)
		}
	}
	equal(w, "credits", w.credits(url.PathEscape(user)), 1000)
}

var nextLink = regexp.MustCompile(`rel="next" href="([^"]+)"`)

// pages follows a list to its end.
func (p person) pages(path, query string) (all string) {
	for {
		body := p.get(path + query).Body
		all += body
		next := nextLink.FindStringSubmatch(body)
		if next == nil {
			return all
		}
		query = html.UnescapeString(next[1])
	}
}

func TestOrderListFiltersAndPages(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	for i := range 120 {
		w.order("u1", "credits", fmt.Sprintf(`"order_no":"N%03d"`, i))
	}
	w.exec("UPDATE orders SET created_at = date_trunc('day', created_at)")
	paid, payment := w.paid("u2", "credits")
	w.notify(payment, "total_amount", "1.00")

	listed := agent.pages("/orders", "?state=created")
	for i := range 120 {
		equal(w, "times listed", strings.Count(listed, fmt.Sprintf(">N%03d<", i)), 1)
	}
	equal(w, "a paid order among the created", strings.Contains(listed, paid), false)
	for _, filter := range []string{"state=paid", "user=u2", "case=open"} {
		agent.sees("/orders?"+filter, paid, "Mismatch")
		equal(w, filter+" lists others", strings.Contains(agent.get("/orders?"+filter).Body, ">N0"), false)
	}
	for _, bad := range []string{"state=lost", "from=31/03/2027", "from=2027-02-02&to=2027-02-01"} {
		equal(w, bad, agent.get("/orders?"+bad).Status, http.StatusBadRequest)
	}
	for _, odd := range []string{"before=x", "before=9223372036854775807-1", "user=%00", "to=9999-12-31"} {
		equal(w, odd, agent.get("/orders?"+odd).Status, http.StatusOK)
	}
}

func TestLongTimelineFoldsAndPages(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paid("u1", "credits")
	notice := w.notice(payment)
	for range 230 {
		w.post(notice)
	}
	w.holds(words(w.staff("agent").pages("/orders/"+no, "")), "no second charge × 200", "no second charge × 30", "Order created")
}

// The budgets keep the hot paths near the database's own rate.
func TestRoundTrips(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	w.paid("warm", "credits")
	no, payment := w.paying("u1", "pro")
	notice := w.notice(payment)
	for _, c := range []struct {
		what string
		most int64
		do   func()
	}{
		{"a notice", 2, func() { w.post(notice) }},
		{"a repeated notice", 2, func() { w.post(notice) }},
		{"the order page", 2, func() { agent.get("/orders/" + no) }},
		{"the order list", 2, func() { agent.get("/orders?state=paid") }},
		{"the user page", 2, func() { agent.get("/users/u1") }},
		{"a search", 2, func() { agent.search(no) }},
		{"the order as JSON", 2, func() { w.get(no) }},
	} {
		before := w.proxy.Trips()
		c.do()
		trips := w.proxy.Trips() - before
		t.Logf("%s: %d", c.what, trips)
		if trips > c.most || trips == 0 {
			t.Errorf("%s takes %d round trips; the budget is %d", c.what, trips, c.most)
		}
	}
}

func TestFindingWithoutANumber(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	w.Clock.Set(time.Date(2027, 3, 31, 6, 30, 0, 0, time.UTC))
	no, _ := w.paid("u1", "credits", `"order_no":"SHOP-1001"`, `"email":"Li@example.com"`)
	dearer, _ := w.paid("u2", "pro", `"order_no":"SHOP-1002"`, `"email":"two@example.com"`)
	w.pass(3 * time.Hour)
	later, _ := w.paid("u3", "credits", `"order_no":"1001"`, `"email":"two@example.com"`)

	found := func(path string) string {
		body := agent.get(path).Body
		return strings.Join(slices.DeleteFunc([]string{no, dearer, later}, func(no string) bool { return !strings.Contains(body, `"/orders/`+no+`"`) }), " ")
	}
	for text, want := range map[string]string{
		"68.00": no + " " + later, "¥99": dearer, "68 14:10": no, "2027/3/31 17:45 68元": later, "2027年3月31日 14:30:12 -68.00": no,
		"I paid 68.00 at 2:30 pm and got nothing": no, "我3月31日下午5:30付了68块没到账": later, "68 03-31 14:30": no,
		"68.00 2027-03-30": "", "68 yesterday": "", "今天付了99元": dearer, "CNY 68.00 2027-03-31": no + " " + later,
	} {
		equal(w, text, found(agent.search(text)), want)
	}
	w.skip(24 * time.Hour)
	for text, want := range map[string]string{"99 yesterday": dearer, "I paid 99 yuan today": "", "上周付了99元，今天还没到账": dearer} {
		equal(w, text, found(agent.search(text)), want)
	}
	equal(w, "by e-mail", agent.search("from: li@EXAMPLE.com"), "/orders/"+no)
	equal(w, "an e-mail with two orders", found("/search?q=two@example.com"), dearer+" "+later)
	equal(w, "by the start", found("/search?q=shop-100"), no+" "+dearer)
	equal(w, "a short number in a sentence", agent.search("I bought 1001 credits"), "200")
	w.holds(agent.get("/orders?amount=1.005").Body, "Amount: &#34;1.005&#34;", `value="1.005"`)
	w.holds(agent.get("/orders?around=noon").Body, "Within an hour of: Write it as")
}

func TestTwoOrdersWithinMinutesArePointedOut(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	w.paid("u1", "credits")
	w.pass(time.Hour)
	first, firstPayment := w.paid("u1", "credits")
	w.paid("u1", "pro")
	equal(w, "before the second", strings.Contains(agent.get("/users/u1").Body, "Two orders"), false)
	w.pass(150 * time.Second)
	second, secondPayment := w.paid("u1", "credits")
	agent.sees("/users/u1", "within 3 minutes. Both were paid. "+first+" · "+second, w.Alipay.Trade(firstPayment).TradeNo, w.Alipay.Trade(secondPayment).TradeNo)
	agent.sees("/orders/"+second, "so was a second order", first)
}

func TestSavedViews(t *testing.T) {
	w := newWorld(t)
	agent, colleague := w.staff("agent"), w.staff("agent2")
	const path = "/orders?amount=68&state=review"
	w.holds(agent.get("/orders?state=review&from=&amount=68&before=1-1").Body, `name="path" value="`+html.EscapeString(path)+`"`)
	equal(w, "saving", agent.post("/views", "name", "待核验 <68>", "path", path).Header.Get("Location"), path)
	agent.sees("/cases", "待核验 <68>")
	agent.sees(path, "Delete view")
	equal(w, "a colleague sees it", strings.Contains(colleague.get("/cases").Body, "待核验 &lt;"), false)
	equal(w, "another site", agent.post("/views", "name", "x", "path", "//evil.example/orders").Status, http.StatusBadRequest)
	agent.post("/views/delete", "name", "待核验 <68>", "path", path)
	agent.sees(path, "Save as view")
}
