package demo

import (
	"errors"
	"net/http"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

// troubles are played in order, and announced in reverse. Each gives the number to search for.
var troubles = []struct {
	story string
	play  func(s *shop, user string) string
}{
	{"money with no order (a trade number); attach it to u_20001's order", func(s *shop, user string) string {
		s.order(user, "credits-8k", 7*86400)
		s.do(func() error { return s.Alipay.PayElsewhere("OLDSHOP000123", "68.00", s.URL+"/callbacks/alipay") })
		return s.Alipay.Trade("OLDSHOP000123").TradeNo
	}},
	{"partly refunded, with credits taken back", func(s *shop, user string) string {
		no := s.paid(user, "credits-8k")
		s.decide(s.act(s.agent, no, "refund", "amount", "17.00", "reason", "买多了，申请退回四分之一", "ticket", "T-4390"), "approve")
		return no
	}},
	{"a refund that the provider refused", func(s *shop, user string) string {
		no := s.paid(user, "pro-month")
		request := s.act(s.agent, no, "refund", "amount", "99.00", "reason", "Bought by mistake, within the cooling-off period.")
		s.with(sandbox.Faults{ShortOfFunds: true}, func() { s.decide(request, "approve") })
		return no
	}},
	{"a refund whose outcome is unknown", func(s *shop, user string) string {
		no := s.order(user, "credits-1k", 900)
		payment := s.checkout(no)
		s.pay(payment)
		s.garbled.Store(payment, true)
		s.decide(s.act(s.agent, no, "refund", "amount", "9.90", "reason", "重复下单"), "approve")
		return no
	}},
	{"its notice was rejected; found by query", func(s *shop, user string) string {
		no := s.order(user, "credits-1k", 900)
		payment := s.checkout(no)
		s.with(sandbox.Faults{Drop: true}, func() { s.pay(payment) })
		s.Alipay.Post(s.URL+"/callbacks/alipay", s.Alipay.Sign(s.Alipay.Notice(s.Alipay.Trade(payment)))+"&added_by_a_proxy=1")
		return no
	}},
	{"two separate orders within minutes; see the user", func(s *shop, user string) string {
		s.paid(user, "credits-8k")
		s.wait(2 * time.Minute)
		no := s.paid(user, "credits-8k")
		s.wait(10 * time.Minute)
		s.post(s.agent, "/orders/"+no+"/cases", "note", "Buyer thinks that the first order failed. **Both were delivered**; asked whether they want to keep the second.")
		return no
	}},
	{"the provider took another amount", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 900)
		payment := s.checkout(no)
		s.do(func() error { return s.Alipay.Reprice(payment, "6.80") })
		s.pay(payment)
		return no
	}},
	{"expired, and reissued by support", func(s *shop, user string) string {
		no := s.order(user, "pro-month", 60)
		s.act(s.agent, no, "reissue")
		return no
	}},
	{"charged twice on one order", func(s *shop, user string) string {
		no := s.order(user, "credits-8k", 900)
		first := s.checkout(no)
		s.do(func() error { return s.Alipay.Abandon(first) })
		s.pay(s.checkout(no))
		s.wait(time.Minute)
		s.do(func() error { return s.Alipay.PayLate(first) })
		return no
	}},
	{"Swish: a lost reply was looked up, not sent again", func(s *shop, user string) string {
		no := s.order(user, "credits-se", 900)
		var p rig.Payment
		s.Swedbank.SetFaults(sandbox.Faults{LoseSaleReply: true})
		s.call(http.MethodPost, "/orders/"+no+"/payments", `{"provider":"swedbank","method":"swish","phone":"070-123 45 67"}`, &p)
		s.wait(14 * time.Second)
		s.Swedbank.SetFaults(sandbox.Faults{})
		s.do(func() error { return s.Swedbank.Pay(p.No) })
		return no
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
		s.do(func() error { return s.Alipay.RefundInPortal(payment, "20.00") })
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
		s.garbled.Store(payment, true)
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
