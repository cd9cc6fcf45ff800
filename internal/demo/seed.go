package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

var products = map[string]string{
	"credits-1k": `{"name":"Starter","amount":990,"currency":"CNY","credits":1000}`,
	"credits-8k": `{"name":"Studio","amount":6800,"currency":"CNY","credits":8000}`,
	"pro-month":  `{"name":"Pro","amount":9900,"currency":"CNY","credits":3000,"membership_days":30}`,
	"pro-task":   `{"name":"Motion Plus","amount":3900,"currency":"CNY","credits":500,"webhook":true}`,
	"credits-se": `{"name":"Nordic","amount":9900,"currency":"SEK","credits":6000}`,
	"pro-week":   `{"name":"Pro weekly","amount":2500,"currency":"CNY","credits":700,"membership_days":7}`,
	"web-search": `{"name":"Web search","amount":50,"currency":"CNY","service_id":"api_mock_service_id"}`,
	"video-task": `{"name":"Motion HD","amount":2990,"currency":"CNY","webhook":true}`,
}

const (
	sampleOrders = 200
	history      = 80 * time.Hour
)

// shop plays the merchant, its buyers and its staff. After the first error, its steps do nothing.
type shop struct {
	*rig.Rig
	ctx               context.Context
	err               error
	random            *rand.Rand
	agent, lead       rig.Person
	renewing, lapsing rig.Subscription
	// Until the history ends, the merchant turns away the webhooks of the orders in refused, and Alipay
	// answers nonsense about the payments in garbled.
	refused, garbled sync.Map
}

// seed lives through three days on a moved clock, so that every record is made by the real code.
func seed(ctx context.Context, r *rig.Rig, password string) (examples []example, err error) {
	start := time.Now().Add(-history)
	r.Clock.Set(start.Add(-billingHistory))
	defer r.Clock.Reset()
	s := &shop{Rig: r, ctx: ctx, random: rand.New(rand.NewPCG(1, 2))}
	s.do(func() error { return r.CreateKey(ctx, "demo shop") })
	for _, p := range people {
		s.do(func() error { return r.Directory.Add(ctx, p.email, p.role, password) })
	}
	for sku, body := range products {
		s.call(http.MethodPut, "/products/"+sku, body, nil)
	}

	billing := s.billingPast(start)
	s.do(func() (err error) { s.agent, err = r.LogIn(ctx, people[0].email, password); return err })
	s.do(func() (err error) { s.lead, err = r.LogIn(ctx, people[1].email, password); return err })
	r.Merchant.Refuse(func(orderNo string) bool { _, ok := s.refused.Load(orderNo); return ok })
	r.Alipay.SetHook(func(_, paymentNo string) string {
		if _, ok := s.garbled.Load(paymentNo); ok {
			return "<html>502 Bad Gateway</html>"
		}
		return ""
	})
	// This one is old enough to have used all its automatic attempts, so it waits for the reader.
	first := example{OrderNo: s.undeliverable("u_20000"), Story: "paid, delivery failed: start here"}

	const lastHours = 12 * time.Hour
	for i := range sampleOrders {
		s.waitUntil(start.Add((history-lastHours)*time.Duration(i)/sampleOrders + time.Duration(s.random.IntN(600))*time.Second))
		s.everyday(i)
		if i%16 == 0 {
			s.useModels(1 + s.random.IntN(3))
		}
		switch i {
		case 20:
			s.unseenUntilTheBill()
		case sampleOrders - 25:
			s.outage()
		}
		s.do(func() error { return r.Jobs.Bills.FetchDue(ctx) })
	}
	// The troubles come last, so that they are still open, with ordinary orders between them.
	for i, t := range troubles {
		s.waitUntil(start.Add(history - lastHours + (lastHours-time.Hour)*time.Duration(i)/time.Duration(len(troubles))))
		s.paid(s.buyer(), "credits-1k")
		if no := t.play(s, fmt.Sprintf("u_%d", 20001+i)); no != "" {
			examples = append([]example{{OrderNo: no, Story: t.story}}, examples...)
		}
	}
	examples = append(examples, append(billing, s.billingToday()...)...)
	s.forTheAuditor(password)
	s.waitUntil(time.Now().Add(-time.Minute))
	s.checkout(s.order("u_30001", "credits-8k", 3600))
	s.order("u_30002", "pro-month", 3600)
	s.waitUntil(time.Now().Add(-time.Second))
	s.do(func() error { return errors.Join(r.Jobs.Bills.FetchDue(ctx), r.Jobs.Monitor.Tick(ctx)) })
	s.Merchant.Refuse(nil)
	s.Alipay.SetHook(nil)
	return append([]example{first}, examples...), s.err
}

// everyday is one ordinary purchase: mostly paid, now and then abandoned or with a hiccup that heals.
func (s *shop) everyday(i int) {
	user, sku := s.buyer(), []string{"credits-1k", "credits-1k", "credits-8k", "pro-month", "video-task"}[s.random.IntN(5)]
	switch {
	case i%23 == 5:
		s.order(user, sku, 900)
	case i%19 == 7:
		s.checkout(s.order(user, sku, 120))
	case i%29 == 11:
		s.with(sandbox.Faults{Drop: true}, func() { s.paid(user, sku) })
	case i%31 == 13:
		s.with(sandbox.Faults{Repeat: 2}, func() { s.paid(user, sku) })
	case i%60 == 17:
		s.decide(s.act(s.agent, s.paid(user, sku), "compensate", "credits", "200", "code", "poor_result", "reason", "生成结果异常，安抚用户", "ticket", fmt.Sprint("T-", 4000+i)), "approve")
	default:
		s.paid(user, sku)
	}
}

// forTheAuditor leaves something in each control report, and a bulk run and an admin's change that wait for a lead.
func (s *shop) forTheAuditor(password string) {
	for _, ticket := range []string{"T-4310", "T-4316"} {
		s.decide(s.act(s.agent, s.paid("u_20100", "credits-1k"), "compensate", "credits", "300", "code", "goodwill", "reason", "用户再次反馈生成失败", "ticket", ticket), "approve")
	}
	s.post(s.lead, "/incidents/runs/1", "reason", "支付宝故障期间到账延迟，发放安抚积分", "ticket", "INC-1")
	s.do(func() error { _, err := s.agent.Get(s.ctx, "/audit"); return err })
	var admin rig.Person
	s.do(func() (err error) { admin, err = s.LogIn(s.ctx, people[4].email, password); return err })
	s.post(admin, "/admin/actions/invite", "email", "night@example.com", "role", "agent", "reason", "Night shift")
	s.post(admin, "/admin/actions/set-rules", "agent_credits", "500", "reason", "Small goodwill grants should not wait for a lead")
}

func (s *shop) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *shop) call(method, path, body string, into any) {
	s.do(func() error { return s.Call(s.ctx, method, path, body, into) })
}

func (s *shop) wait(d time.Duration) { s.do(func() error { return s.Pass(s.ctx, d) }) }

func (s *shop) waitUntil(t time.Time) { s.wait(max(0, t.Sub(s.Clock.Now()))) }

func (s *shop) with(faults sandbox.Faults, steps func()) {
	s.Alipay.SetFaults(faults)
	steps()
	s.Alipay.SetFaults(sandbox.Faults{})
}

func (s *shop) buyer() string { return fmt.Sprintf("u_%d", 10001+s.random.IntN(90)) }

func (s *shop) order(user, sku string, expiresIn int) string {
	var o rig.Order
	s.call(http.MethodPost, "/orders", fmt.Sprintf(`{"user_id":%q,"sku":%q,"expires_in":%d,"email":"%s@example.com"}`, user, sku, expiresIn, user), &o)
	return o.No
}

// checkout takes the buyer to the cashier, and gives the payment's number.
func (s *shop) checkout(orderNo string) string {
	method := []string{`"method":"page"`, `"method":"wap"`, `"method":"wap"`, `"method":"page","instalments":3`}[s.random.IntN(4)]
	var p rig.Payment
	s.do(func() (err error) {
		p, err = s.Checkout(s.ctx, orderNo, `{"provider":"alipay",`+method+`}`)
		return err
	})
	return p.No
}

func (s *shop) paid(user, sku string) string {
	no := s.order(user, sku, 900)
	s.pay(s.checkout(no))
	return no
}

func (s *shop) undeliverable(user string) string {
	no := s.order(user, "video-task", 900)
	s.refused.Store(no, true)
	s.pay(s.checkout(no))
	return no
}

func (s *shop) pay(paymentNo string) {
	s.wait(time.Duration(1+s.random.IntN(9)) * time.Second)
	s.do(func() error { return s.Alipay.Pay(paymentNo) })
}

func (s *shop) act(who rig.Person, orderNo, name string, fields ...string) (request string) {
	s.wait(3 * time.Minute)
	s.do(func() (err error) { request, err = who.Act(s.ctx, orderNo, name, fields...); return err })
	return request
}

func (s *shop) decide(request, decision string, fields ...string) {
	s.wait(4 * time.Minute)
	s.post(s.lead, request+"/"+decision, fields...)
}

func (s *shop) post(who rig.Person, path string, fields ...string) {
	s.do(func() error {
		reply, err := who.Post(s.ctx, path, fields...)
		if err == nil && reply.Status != http.StatusSeeOther {
			err = fmt.Errorf("%s: status %d", path, reply.Status)
		}
		return err
	})
}
