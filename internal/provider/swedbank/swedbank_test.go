package swedbank

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"paydesk/internal/config"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

func TestPhoneNumbersAsPeopleWriteThem(t *testing.T) {
	for want, spellings := range map[string][]string{
		"+46701234567": {"0701234567", "070-123 45 67", "070–123\u00a045\u00a067", "+46 70 123 45 67", "+46 (0)70-123 45 67", "0046701234567", "46701234567", "０７０１２３４５６７"},
		"+4791234567":  {"+47 912 34 567", "004791234567"},
		"":             {"123", "08-123 456 78", "070123456", "+46 70 123 45 67 x", "+0701234567890"},
	} {
		for _, typed := range spellings {
			if got, err := readPhone(typed); got != want || (err == nil) != (want != "") {
				t.Errorf("%q: got %q, %v; want %q", typed, got, err, want)
			}
		}
	}
}

func client(t *testing.T, answer http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	c, err := New(config.Swedbank{Token: "secret", PayeeID: "payee", URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOnlyACompletedSaleIsPaid(t *testing.T) {
	const id = "/psp/swish/payments/1"
	for states, want := range map[string]order.Signal{
		"Ready": order.SaysUnsent, "Ready AwaitingActivity": order.SaysWaiting, "Ready Failed": order.SaysDeclined,
		"Ready Failed Completed": order.SaysPaid, "Ready Failed AwaitingActivity": order.SaysWaiting, "Ready Failed Initialized": order.SaysUnknown,
		"Pending": order.SaysUnknown, "Paid": order.SaysUnknown, "Failed": order.SaysDeclined, "Aborted": order.SaysClosed,
		"Aborted Completed": order.SaysPaid, "Aborted AwaitingActivity": order.SaysWaiting, "Aborted Initialized": order.SaysUnknown,
	} {
		words := strings.Fields(states)
		var sales []string
		for _, state := range words[1:] {
			sales = append(sales, fmt.Sprintf(`{"transaction":{"state":%q,"amount":100,"number":40129782830123456}}`, state))
		}
		c := client(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"payment":{"id":%q,"state":%q,"currency":"SEK"},"sales":{"saleList":[%s]}}`, id, words[0], strings.Join(sales, ","))
		})
		e := c.Query(t.Context(), &order.Payment{Method: order.Method{Name: direct}, Reference: id})
		if e.Signal != want || (want == order.SaysPaid && e.TradeNo != "40129782830123456") {
			t.Errorf("%s: want %s, got %+v", states, want, e)
		}
	}
}

func TestOnlyItsOwnRefusalDeclinesACreate(t *testing.T) {
	for reply, want := range map[string]order.Signal{
		`400 {"type":"https://api.payex.com/psp/errordetail/inputerror"}`: order.SaysDeclined, "401 ": order.SaysDeclined,
		`502 {"type":"https://api.payex.com/psp/errordetail/swish/swisherror"}`: order.SaysUnknown, "403 <html>": order.SaysUnknown, "429 ": order.SaysUnknown, "302 ": order.SaysUnknown,
		`200 {"payment":{"id":"//elsewhere.example/psp/1"}}`: order.SaysUnknown, `200 {"payment":{"id":"/psp/../x"}}`: order.SaysUnknown,
	} {
		c := client(t, func(w http.ResponseWriter, _ *http.Request) {
			var status int
			_, _ = fmt.Sscan(reply, &status)
			w.WriteHeader(status)
			_, _ = fmt.Fprint(w, reply[4:])
		})
		if e := c.Start(t.Context(), &order.Order{}, &order.Payment{Method: order.Method{Name: direct}}, provider.Links{}); e.Signal != want || e.Reference != "" {
			t.Errorf("%s: want %s, got %+v", reply, want, e)
		}
	}
}
