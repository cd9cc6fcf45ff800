package demo

import (
	"errors"
	"net/http"
	"time"

	"paydesk/internal/sandbox"
)

// troubles are played in order, and announced in reverse. Each gives the number to search for.
var troubles = []struct {
	story string
	play  func(s *shop, user string) string
}{
	{"a notice for a payment that we don't know (a trade number)", func(s *shop, _ string) string {
		trade := sandbox.Trade{
			OutTradeNo: "OLDSHOP000123", TradeNo: s.Clock.Now().Format("20060102") + "22001000000000000123",
			Status: "TRADE_SUCCESS", Amount: "30.00", PaidAt: s.Clock.Now(),
		}
		s.notify(trade)
		return trade.TradeNo
	}},
	{"closed by the provider, then paid on a second try", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 900)
		first := s.checkout(no)
		s.do(func() error { return s.Alipay.Abandon(first) })
		s.pay(s.checkout(no))
		return no
	}},
	{"refunded outside Paydesk", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 900)
		payment := s.checkout(no)
		s.pay(payment)
		s.wait(10 * time.Minute)
		s.notify(s.Alipay.Trade(payment), "refund_fee", "20.00", "out_biz_no", "PORTAL0001")
		return no
	}},
	{"a notice with the wrong amount", func(s *shop, user string) string {
		no := s.order(user, "pro-month", 300)
		payment := s.checkout(no)
		s.do(func() error { return s.Alipay.LogIn(payment) })
		s.notify(s.Alipay.Trade(payment), "trade_status", "TRADE_SUCCESS", "total_amount", "0.01")
		return no
	}},
	{"queries keep failing, so the outcome is unknown", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 900)
		payment := s.checkout(no)
		s.Alipay.SetHook(func(_, asked string) string {
			if asked == payment {
				return "<html>502 Bad Gateway</html>"
			}
			return ""
		})
		s.with(sandbox.Faults{Drop: true}, func() { s.pay(payment) })
		return no
	}},
	{"paid after it expired, confirmed by query", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 120)
		payment := s.checkout(no)
		s.wait(4 * time.Minute)
		s.do(func() error { return s.Alipay.PayLate(payment) })
		return no
	}},
	{"paid after staff closed it", func(s *shop, user string) string {
		no := s.order(user, "pro-month", 900)
		payment := s.checkout(no)
		s.decide(s.act(s.agent, no, "close", "reason", "Buyer chose the wrong plan and asked us to cancel.", "ticket", "T-4417"), "approve")
		s.pay(payment)
		return no
	}},
	{"charged twice: the expired order and its replacement", func(s *shop, user string) string {
		no := s.order(user, "pro-month", 120)
		payment := s.checkout(no)
		s.wait(4 * time.Minute)
		s.paid(user, "pro-month")
		s.do(func() error { return s.Alipay.PayLate(payment) })
		return no
	}},
	{"one payment, five notices", func(s *shop, user string) (no string) {
		s.with(sandbox.Faults{Repeat: 4}, func() { no = s.paid(user, "credits-8k") })
		s.decide(s.act(s.agent, no, "compensate", "credits", "8000", "reason", "Buyer says they were charged five times."),
			"reject", "comment", "One payment only: the notices were repeats.")
		return no
	}},
	{"no notice came; found by query, compensation waiting", func(s *shop, user string) (no string) {
		s.with(sandbox.Faults{Drop: true}, func() { no = s.paid(user, "credits-1k") })
		s.act(s.agent, no, "compensate", "credits", "100", "reason", "到账延迟，用户等待后来电投诉", "ticket", "T-4452")
		return no
	}},
	{"", func(s *shop, user string) string {
		s.call(http.MethodPost, "/orders/"+s.order(user, "credits-1k", 900)+"/close", "", nil)
		payment := s.checkout(s.order(user, "credits-8k", 86400))
		s.do(func() error { return s.Alipay.Abandon(payment) })
		return ""
	}},
	{"paid, delivery failing, with automatic attempts left", (*shop).undeliverable},
}

// notify posts a signed notice about a trade, with some fields changed.
func (s *shop) notify(trade sandbox.Trade, changes ...string) {
	fields := s.Alipay.Notice(trade)
	for i := 0; i < len(changes); i += 2 {
		fields.Set(changes[i], changes[i+1])
	}
	s.do(func() error {
		if !s.Alipay.Post(s.URL+"/callbacks/alipay", s.Alipay.Sign(fields)) {
			return errors.New("a notice was not acknowledged")
		}
		return nil
	})
}
