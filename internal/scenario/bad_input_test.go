package scenario

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"paydesk/internal/handlers/web"
	"paydesk/internal/rig"
)

var tries = flag.Int("tries", 12, "bad requests for each route")

var (
	badTexts = []string{
		"", " ", "\x00", "a\xff\xfe", "'", `\`, "?", "%", `"><blink>`, "=1+1", "0", "-1", "1.005", "1e400", "9223372036854775807", "99999999999999999999", "2147483648", "９９",
		"0000-01-01", "9999-12-31", "2027-02-30", "0000-01-01T00:00", "9999-12-31T23:59", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "9223372036854775807-9223372036854775807",
		"a@b", "a\r\nb", "../..", "{}", `\u0000`, "\u202e😀", strings.Repeat("长", 3000),
	}
	badJSON = []string{"null", "true", "[]", "{}", "-1", "0", "1.5", "1e400", "2147483648", "9223372036854775807", `"\ud800"`, `{"prompt_tokens":9223372036854775807,"completion_tokens":9223372036854775807}`}
	// The names of query parameters that no form has.
	linkParameters = strings.Fields("before request show span tray kind receipt week format signal since until provider cause incident request_id class next preview limit cursor state q")
	formField      = regexp.MustCompile(`<(?:input|select|textarea|button)[^>]* name="([^"]+)"(?:[^>]* value="([^"]*)")?`)
)

// goodFields would pass, so that a bad value beside them gets as deep as it can.
var goodFields = map[string]string{
	"reason": "x", "amount": "1", "credits": "5", "note": "x", "title": "x", "name": "x", "email": "new@example.com", "role": "agent", "sku": "x", "action": "requery",
	"provider": "alipay", "path": "/orders", "orders": "A", "order_no": "A", "user": "u1",
}

var goodBodies = map[string]string{
	"/products/":    `{"name":"x","amount":1,"currency":"CNY","credits":1,"membership_days":1,"webhook":false,"service_id":""}`,
	"/prices/":      `{"input":1000,"cached_input":1,"output":8000}`,
	"limits":        `{"daily_credits":100000}`,
	"/payments":     `{"provider":"alipay","method":"page","instalments":0,"phone":""}`,
	"v1/orders":     `{"user_id":"u2","sku":"credits","order_no":"","expires_in":600,"email":"a@example.com","return_url":"https://example.com"}`,
	"/usage":        `{"request_id":"#","user_id":"u1","model":"m","usage":{"prompt_tokens":1},"order_no":"A","duration_ms":1}`,
	"/holds":        `{"request_id":"#","user_id":"u1","credits":1,"expires_in":60}`,
	"subscriptions": `{"user_id":"#","sku":"pro","email":"a@example.com","grace_days":1}`,
	"/cancel":       `{"when":"period_end"}`,
	"/bills":        `{"user_id":"bot","sku":"search","resource_id":"r","request_hash":"#"}`,
	"/proofs":       `{"user_id":"bot","sku":"search","resource_id":"r","request_hash":"1","payment_proof":"e30","request_id":"1"}`,
}

func TestNoInputGivesAnError(t *testing.T) {
	w := newWorld(t)
	w.Inspect = nil
	w.product("search", `"amount":50,"service_id":"service"`)
	w.ok(w.Call(w.ctx, http.MethodPut, "/prices/m", `{"input":1000,"output":8000}`, nil))
	_, payment := w.paid("u1", "credits", `"order_no":"A"`)
	w.notify(payment, "total_amount", "1.00")
	w.paying("u1", "pro", `"order_no":"B"`)
	w.staff("agent9").askCredits("A", "1")
	people := map[string]person{}
	for _, role := range strings.Fields(allFour) {
		people[role] = w.staff(role)
	}
	people["lead"].post("/incidents", "title", "x", "starts_at", "2020-01-01T00:00", "reply_en", "x")
	people["lead"].post("/incidents/runs?state=paying", "action", "requery")
	values := map[string]string{
		"{order_no}": "A", "{user_id}": "u1", "{id}": "1", "{report}": "value", "{kind}": "mismatch", "{move}": "pause", "{payment_no}": payment,
		"{token}": w.text("SELECT token FROM orders WHERE order_no = 'B'"), "{subscription_no}": must(w.Subscribe(w.ctx, "u3", "pro")).No,
	}
	random := rand.New(rand.NewPCG(*firstSeed, 2))
	for _, route := range w.routes() {
		method, pattern, _ := strings.Cut(route, " ")
		if pattern == "/logout" {
			continue
		}
		role, _, _ := strings.Cut(cmp.Or(allowed[route], "admin"), " ")
		visitor := cmp.Or(people[role], person{rig.Person{URL: w.URL}, w})
		fields := maps.Clone(goodFields)
		good := variable.ReplaceAllStringFunc(pattern, func(name string) string { return cmp.Or(values[name], "x") })
		var names []string
		for _, page := range []string{good, good + "/new", strings.TrimSuffix(good, "/export")} {
			for _, found := range formField.FindAllStringSubmatch(visitor.get(page).Body, -1) {
				if names = append(names, found[1]); fields[found[1]] == "" && found[1] != "form_key" && found[1] != "preview" {
					fields[found[1]] = found[2]
				}
			}
		}
		for try := range *tries {
			path, query, body := good, url.Values{}, ""
			headers := []string{"Content-Type", "application/x-www-form-urlencoded", "Accept-Language", "zh-CN", "Authorization", "Bearer " + w.APIKey}
			switch {
			case try%6 == 0:
				path = variable.ReplaceAllStringFunc(pattern, func(string) string { return url.PathEscape(oneOf(random, badTexts[1:]...)) })
			case method == http.MethodGet:
				for range 1 + random.IntN(2) {
					query.Set(oneOf(random, slices.Concat(names, linkParameters)...), oneOf(random, badTexts...))
				}
			case strings.HasPrefix(pattern, "/api/"):
				body = badBody(random, pattern)
			default:
				form := url.Values{}
				for name, value := range fields {
					form.Set(name, value)
				}
				form.Set(oneOf(random, append(names, "note", "name", "comment", "path")...), oneOf(random, badTexts...))
				body = form.Encode()
			}
			reply := visitor.whole(must(rig.Do(w.ctx, visitor.Jar, method, w.URL+path+"?"+query.Encode(), body, headers...)))
			if reply.Status == http.StatusInternalServerError {
				t.Errorf("%s %.200s?%.200s gives an error for %.400s", method, path, query.Encode(), body)
			}
			if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html") || reply.Status/100 == 3 {
				continue
			}
			if strings.Contains(reply.Body, "<blink>") || !strings.Contains(reply.Body, `<html lang="zh-CN"`) {
				t.Errorf("%s %.200s?%.200s holds raw text, or is in another language", method, path, query.Encode())
			}
			if reply.Status == http.StatusNotFound && !strings.Contains(reply.Body, reply.Header.Get(web.RequestIDHeader)) {
				t.Errorf("%s %.200s lacks its request ID", method, path)
			}
		}
	}
	equal(w, "requests that hit an error", w.text("SELECT count(*) FROM requests WHERE result = 'internal_error'"), "0")
	w.pass(0)
}

// badBody is the route's good body with one member spoilt.
func badBody(random *rand.Rand, pattern string) string {
	good, place := `{"credits":1}`, -1
	for part, body := range goodBodies {
		if at := strings.LastIndex(pattern, part); at > place {
			good, place = body, at
		}
	}
	var members map[string]json.RawMessage
	must(0, json.Unmarshal([]byte(strings.ReplaceAll(good, "#", fmt.Sprint(random.Uint64()))), &members))
	bad := oneOf(random, []byte(oneOf(random, badJSON...)), must(json.Marshal(oneOf(random, badTexts...))))
	members[oneOf(random, slices.Sorted(maps.Keys(members))...)] = bad
	return string(must(json.Marshal(members)))
}

func TestEveryRouteHasASizeLimit(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	token := w.text("SELECT token FROM orders WHERE order_no = ?", w.order("u1", "credits"))
	for _, route := range w.routes() {
		method, pattern, _ := strings.Cut(route, " ")
		if method == http.MethodGet || pattern == "/reconciliation" {
			continue // TestBillCutShortOrOversizedIsRefused covers the upload.
		}
		path := variable.ReplaceAllString(strings.ReplaceAll(pattern, "/pay/{token}", "/pay/"+token), "x")
		reply := must(rig.Do(w.ctx, lead.Jar, method, w.URL+path, strings.Repeat(" ", int(web.BodyLimit(path))+1),
			"Content-Type", "application/x-www-form-urlencoded", "Authorization", "Bearer "+w.APIKey))
		equal(w, route, reply.Status, http.StatusRequestEntityTooLarge)
	}
}
