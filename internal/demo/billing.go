package demo

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const (
	// billingHistory comes before the three days of orders, so that a subscription has renewed and a chart has weeks.
	billingHistory = 8 * 24 * time.Hour
	maker          = "u_40001"
	searchRequest  = `"user_id":"%s","sku":"web-search","resource_id":"/search"`
)

var models = []struct{ name, price string }{
	{"doubao-seed-1-6", `{"input":800,"cached_input":160,"output":8000}`},
	{"deepseek-v3-1", `{"input":4000,"cached_input":800,"output":12000}`},
}

// billingPast lives through the days up to end, with two subscribers, of whom one uses models daily.
func (s *shop) billingPast(end time.Time) []example {
	for _, m := range models {
		s.call(http.MethodPut, "/prices/"+m.name, m.price, nil)
	}
	renewing, lapsing := s.subscribed(maker), s.subscribed("u_40002")
	s.paid(maker, "credits-8k")
	for day := 1; s.err == nil && s.Clock.Now().Before(end); day++ {
		s.useModels(s.random.IntN(9))
		s.waitUntil(end.Add(time.Duration(day)*24*time.Hour - billingHistory))
		if day == 7 {
			s.with(sandbox.Faults{Drop: true}, func() { s.move(renewing, sandbox.Renew) })
			s.move(lapsing, sandbox.Fail)
		}
	}
	s.renewing, s.lapsing = renewing, lapsing
	return []example{
		{maker, "where did my credits go?"}, {renewing.No, "why was I charged again? One renewal was found by query"}, {lapsing.No, "a subscription that ran out of grace"},
	}
}

func (s *shop) billingToday() []example {
	s.move(s.lapsing, sandbox.Fail)
	s.move(s.renewing, sandbox.Downgrade)
	upgraded := s.subscribed("u_40003")
	s.wait(5 * time.Minute)
	s.move(upgraded, sandbox.Upgrade)
	call := s.useModels(2)
	s.act(s.agent, s.paid(maker, "credits-1k"), "compensate", "credits", "60", "code", "poor_result", "usage", call, "reason", "输出被截断，用户要求返还积分", "ticket", "T-4402")
	refunded := s.agentBuys("u_40004")
	s.decide(s.act(s.agent, refunded, "refund", "amount", "0.50", "reason", "The search returned nothing."), "approve")
	return []example{
		{call, "a model call, with a compensation waiting"}, {upgraded.No, "upgraded at Alipay; the charge waits for a person"},
		{s.agentBuys("u_40004"), "paid by an AI agent over HTTP 402"}, {refunded, "an agent's payment that must be refunded by hand"},
	}
}

func (s *shop) subscribed(user string) (sub rig.Subscription) {
	s.do(func() (err error) { sub, err = s.Subscribe(s.ctx, user, "pro-week"); return err })
	s.wait(8 * time.Second)
	s.move(sub, sandbox.Sign)
	return sub
}

func (s *shop) move(sub rig.Subscription, move sandbox.Move) {
	s.do(func() error { return s.Alipay.Change(sub.ID(), move) })
	s.wait(time.Second)
}

// useModels charges some calls, and gives the last one's request ID.
func (s *shop) useModels(calls int) (requestID string) {
	for range calls {
		requestID = fmt.Sprintf("req_%016x", s.random.Uint64())
		s.call(http.MethodPost, "/usage", modelCall(maker, requestID, s.random), nil)
		s.wait(time.Duration(s.random.IntN(40)) * time.Second)
	}
	return requestID
}

func modelCall(user, requestID string, random *rand.Rand) string {
	input, output := 2000+random.IntN(14000), 300+random.IntN(5000)
	return fmt.Sprintf(`{"request_id":%q,"user_id":%q,"model":%q,"duration_ms":%d,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`,
		requestID, user, models[random.IntN(3)/2].name, 400+output*9, input, output, input/4)
}

func (s *shop) agentBuys(user string) (orderNo string) {
	var redeem string
	s.do(func() (err error) {
		orderNo, redeem, err = s.AgentPays(s.ctx, fmt.Sprintf(searchRequest, user))
		return err
	})
	s.call(http.MethodPost, "/agent/proofs", redeem, nil)
	s.wait(time.Second)
	return orderNo
}

// tryBilling does for the shop's visitor what a merchant's server would, and gives the page to show the result on.
func tryBilling(ctx context.Context, r *rig.Rig, what string) (next string, err error) {
	switch what {
	case "subscribe":
		sub, err := r.Subscribe(ctx, visitor, "pro-week")
		return cmp.Or(sub.SignURL, r.URL+"/subscriptions/"+sub.No), err
	case "agent":
		orderNo, redeem, err := r.AgentPays(ctx, fmt.Sprintf(searchRequest, visitor))
		if err == nil {
			_, err = r.API(ctx, http.MethodPost, "/agent/proofs", redeem)
		}
		return r.URL + "/orders/" + orderNo, err
	}
	random := rand.New(rand.NewPCG(rand.Uint64(), 0))
	requestID := fmt.Sprintf("req_%016x", random.Uint64())
	return r.URL + "/usage?request_id=" + requestID, r.Call(ctx, http.MethodPost, "/usage", modelCall(visitor, requestID, random), nil)
}
