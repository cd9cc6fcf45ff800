package demo

import (
	"fmt"
	"time"

	"paydesk/internal/i18n"
	"paydesk/internal/period"
	"paydesk/internal/sandbox"
)

const outageOrders = 24

// unseenUntilTheBill makes money move with no notice, and no query left to find it.
func (s *shop) unseenUntilTheBill() {
	late, refunded := s.checkout(s.order("u_21001", "credits-8k", 60)), s.checkout(s.order("u_21002", "pro-month", 900))
	s.pay(refunded)
	s.wait(3 * time.Minute)
	s.with(sandbox.Faults{Drop: true}, func() {
		s.do(func() error { return s.Alipay.PayLate(late) })
		s.do(func() error { return s.Alipay.RefundInPortal(refunded, "30.00") })
		s.do(func() error { return s.Alipay.PayElsewhere("QR0048812", "45.00", "") })
	})
}

// outage has Alipay take money for a while, and neither tell us nor answer. A lead declares it, and asks for goodwill afterwards.
func (s *shop) outage() {
	now := func(after time.Duration) string {
		return s.Clock.Now().Add(after).In(s.Parts.Zone).Format(period.MomentLayout)
	}
	form := []string{
		"title", "支付宝查询与通知中断 Alipay outage", "provider", "alipay", "starts_at", now(0), "paused_until", now(2 * time.Hour), "budget", "10000",
		"reply_en", i18n.English.T("incident.usual_reply"), "reply_zh", i18n.Chinese.T("incident.usual_reply"),
	}
	tick := func(d time.Duration) {
		s.wait(d)
		s.do(func() error { return s.Jobs.Monitor.Tick(s.ctx) })
	}
	s.with(sandbox.Faults{Drop: true, Busy: true}, func() {
		for i := range outageOrders {
			if payment := s.checkout(s.order(fmt.Sprint("u_", 22001+i), "credits-1k", 900)); i%6 != 0 {
				s.do(func() error { return s.Alipay.Pay(payment) })
			}
			tick(2 * time.Second)
		}
		s.post(s.lead, "/incidents", form...)
		tick(10 * time.Minute)
	})
	s.post(s.lead, "/incidents/1", append(form, "ends_at", now(0))...)
	tick(12 * time.Minute)
	s.post(s.lead, "/incidents/runs?incident=1", "action", "compensate", "credits", "100", "trial", "yes")
}
