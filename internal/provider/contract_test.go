package provider_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
	"paydesk/internal/provider/alipay"
	"paydesk/internal/provider/swedbank"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

// adapters are what the contract is run against, with each of their methods. A new provider adds a line.
var adapters = []struct {
	currency string
	open     func(url string, world sandbox.World) (provider.Provider, sandbox.Provider)
}{
	{"CNY", func(url string, world sandbox.World) (provider.Provider, sandbox.Provider) {
		return must(alipay.New(config.Alipay{
			AppID: sandbox.AppID, SellerID: sandbox.SellerID, Gateway: url + "/gateway.do",
			PrivateKeyFile: keys.MerchantPrivateFile, PublicKeyFile: keys.AlipayPublicFile,
		})), world.Alipay
	}},
	{"SEK", func(url string, world sandbox.World) (provider.Provider, sandbox.Provider) {
		return must(swedbank.New(config.Swedbank{Token: sandbox.SwedbankToken, PayeeID: sandbox.PayeeID, URL: url})), world.Swedbank
	}},
}

var keys sandbox.Keys

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "paydesk-keys-"))
	defer func() { _ = os.RemoveAll(dir) }()
	keys = must(sandbox.NewKeys(dir))
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// subject is one payment by one method, which the buyer has in front of them.
type subject struct {
	provider.Provider
	t      *testing.T
	ctx    context.Context
	theirs sandbox.Provider
	p      *order.Payment
	price  money.Amount

	mutex   sync.Mutex
	notices [][]byte
}

func forEveryMethod(t *testing.T, test func(*subject)) {
	t.Helper()
	for _, adapter := range adapters {
		unconnected, _ := adapter.open("http://127.0.0.1", sandbox.World{})
		for _, offer := range unconnected.Offers() {
			if offer.Instalments > 3 {
				continue
			}
			t.Run(offer.Provider+" "+offer.Name, func(t *testing.T) {
				t.Parallel()
				s := &subject{t: t, ctx: t.Context(), price: money.Amount{Minor: 6800, Currency: adapter.currency}}
				world := sandbox.New(keys, time.Now)
				routes := world.Routes()
				routes.HandleFunc("/callback", s.receive)
				server := httptest.NewServer(routes)
				defer server.Close()
				s.Provider, s.theirs = adapter.open(server.URL, world)
				s.start(offer.Method, provider.Links{Notify: server.URL + "/callback", Hint: server.URL + "/callback", Return: server.URL, Checkout: server.URL})
				test(s)
			})
		}
	}
}

func (s *subject) receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.notices = append(s.notices, body)
	_, _ = io.WriteString(w, s.Answer(true))
}

func (s *subject) start(method order.Method, links provider.Links) {
	now := time.Now()
	o := &order.Order{Token: "T", Product: order.Product{Name: strings.Repeat("长 & long/", 25), Amount: s.price}}
	s.p = &order.Payment{No: "PM1", Method: method, Amount: s.price.Minor, State: order.PaymentProcessing, CreatedAt: now, ExpiresAt: s.Deadline(now, now.Add(time.Hour))}
	if starter, ok := s.Provider.(provider.Starter); ok {
		for e := s.says(s.Query(s.ctx, s.p), order.SaysUnsent); e.Signal == order.SaysUnsent && s.p.Sends < 3; {
			s.p.Sends++
			e = s.says(starter.Start(s.ctx, o, s.p, links), order.SaysUnsent, order.SaysWaiting)
			s.p.Reference, s.p.PayURL = cmp.Or(s.p.Reference, e.Reference), e.PayURL
		}
	}
	link := must(s.PayURL(o, s.p, links))
	if again := must(s.PayURL(o, s.p, links)); again != link || must(rig.Do(s.ctx, nil, http.MethodGet, link, "")).Status != http.StatusOK {
		s.t.Fatalf("the link must open, and stay the same: %s", link)
	}
	if cashier, ok := s.theirs.(*sandbox.Alipay); ok {
		s.ok(cashier.LogIn(s.p.No))
	}
}

func (s *subject) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// says checks the signal, and what every answer must hold.
func (s *subject) says(e order.Evidence, signals ...order.Signal) order.Evidence {
	s.t.Helper()
	if !slices.Contains(signals, e.Signal) || e.Provider != s.Name() || e.Account != s.Account() || e.PaymentNo != s.p.No ||
		(e.Signal == order.SaysUnknown && e.Problem == "") {
		s.t.Errorf("want %v, got %+v", signals, e)
	}
	return e
}

func (s *subject) pay() order.Evidence {
	s.t.Helper()
	s.ok(s.theirs.Pay(s.p.No))
	e := s.says(s.Query(s.ctx, s.p), order.SaysPaid)
	s.p.State, s.p.TradeNo = order.PaymentSucceeded, e.TradeNo
	return e
}

func (s *subject) holds(minor int64) {
	s.t.Helper()
	if held := s.theirs.Books(s.p.No).Held(); held != minor {
		s.t.Errorf("the provider holds %d, want %d", held, minor)
	}
}

func TestPaidIsSaidWithItsAmountAndTrade(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.says(s.Query(s.ctx, s.p), order.SaysWaiting)
		paid := s.pay()
		if again := s.Query(s.ctx, s.p); paid.Amount != s.price || paid.TradeNo == "" || again.TradeNo != paid.TradeNo || time.Since(paid.ProviderAt).Abs() > time.Minute {
			s.t.Errorf("%+v, then %+v", paid, again)
		}
		if notice := must(s.ReadNotice(s.notices[0])); notice.Signal != order.Hint && s.says(notice, order.SaysPaid).Amount != s.price {
			s.t.Errorf("the notice: %+v", notice)
		}
	})
}

func TestAnotherAmountIsReportedAsItIs(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.ok(s.theirs.Reprice(s.p.No, "6.80"))
		if paid := s.pay(); paid.Amount.Minor != 680 {
			s.t.Errorf("%+v", paid)
		}
		if !fault.Is(s.Accept(money.Amount{Minor: 100, Currency: "JPY"}), fault.Invalid) || s.Accept(s.price) != nil {
			s.t.Error("it must take its own currency, and refuse yen")
		}
	})
}

func TestForgedNoticeProvesNothing(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.pay()
		for _, body := range []string{"", "{}", "\x00\xff", strings.Replace(string(s.notices[0]), "PM1", "PM2", 1)} {
			e, err := s.ReadNotice([]byte(body))
			if _, rejected := errors.AsType[provider.Rejection](err); !rejected && (e.Signal != order.Hint || e.PaymentNo != "") {
				s.t.Errorf("%q: %+v, %v", body, e, err)
			}
		}
	})
}

func TestClosedCannotBePaid(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.says(s.Close(s.ctx, s.p), order.SaysClosed)
		s.says(s.Query(s.ctx, s.p), order.SaysClosed)
		if s.theirs.Pay(s.p.No) == nil {
			s.t.Error("it could still be paid")
		}
	})
}

func TestPaidIsNeverClosed(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.ok(s.theirs.Pay(s.p.No))
		s.says(s.Close(s.ctx, s.p), order.SaysUnknown)
		s.says(s.Query(s.ctx, s.p), order.SaysPaid)
	})
}

func TestAbandonedIsOver(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.ok(s.theirs.Abandon(s.p.No))
		s.says(s.Query(s.ctx, s.p), order.SaysClosed, order.SaysDeclined)
	})
}

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		everyCall := func(ctx context.Context) {
			r := &order.Refund{No: "RF1", Amount: 100, Attempts: 1}
			for _, e := range []order.Evidence{s.Query(ctx, s.p), s.Close(ctx, s.p), s.Refund(ctx, s.p, r), s.QueryRefund(ctx, s.p, r)} {
				s.says(e, order.SaysUnknown)
			}
			if starter, ok := s.Provider.(provider.Starter); ok {
				s.says(starter.Start(ctx, &order.Order{}, s.p, provider.Links{}), order.SaysUnknown)
			}
		}
		for _, body := range []string{"{}", "null", "[]", "<html>OK</html>", `{"payment":{"id":"/psp/other","state":"Aborted"},"paymentOrder":{"id":"/psp/other","status":"Paid"}}`} {
			s.theirs.SetHook(func(string, string) string { return body })
			everyCall(s.ctx)
		}
		s.theirs.SetHook(nil)
		s.theirs.SetFaults(sandbox.Faults{Busy: true})
		everyCall(s.ctx)
		s.theirs.SetFaults(sandbox.Faults{Timeout: true})
		hurried, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
		defer cancel()
		everyCall(hurried)
	})
}

func TestOneNumberRefundsOnce(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.pay()
		r := &order.Refund{No: "RF1", Amount: 2000, Attempts: 1}
		s.says(s.QueryRefund(s.ctx, s.p, r), order.SaysNotFound)
		s.says(s.Refund(s.ctx, s.p, r), order.SaysRefunded)
		r.Attempts++
		s.says(s.Refund(s.ctx, s.p, r), order.SaysRefunded, order.SaysUnknown)
		s.says(s.QueryRefund(s.ctx, s.p, r), order.SaysRefunded)
		s.holds(4800)

		lost := &order.Refund{No: "RF2", Amount: 1000, Attempts: 1}
		s.theirs.SetFaults(sandbox.Faults{LoseRefundReply: true})
		s.says(s.Refund(s.ctx, s.p, lost), order.SaysUnknown)
		s.says(s.QueryRefund(s.ctx, s.p, lost), order.SaysRefunded)
		s.holds(3800)
	})
}

func TestRefusedRefundIsDeclined(t *testing.T) {
	forEveryMethod(t, func(s *subject) {
		s.pay()
		s.says(s.Refund(s.ctx, s.p, &order.Refund{No: "RF1", Amount: 6801, Attempts: 1}), order.SaysDeclined)
		s.theirs.SetFaults(sandbox.Faults{ShortOfFunds: true})
		if e := s.says(s.Refund(s.ctx, s.p, &order.Refund{No: "RF2", Amount: 100, Attempts: 1}), order.SaysDeclined); e.Code == "" {
			s.t.Errorf("it does not say why: %+v", e)
		}
		s.holds(6800)
	})
}
