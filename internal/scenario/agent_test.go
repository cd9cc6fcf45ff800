package scenario

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paydesk/internal/postgres"
	"paydesk/internal/sandbox"
)

const (
	wanted  = `"user_id":"bot","sku":"search","resource_id":"/search","request_hash":"q=1"`
	verify  = "alipay.aipay.agent.payment.verify"
	confirm = "alipay.aipay.agent.fulfillment.confirm"
)

func newAgentWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.product("search", `"amount":50,"service_id":"svc_1"`)
	return w
}

func (w *world) agentPays() (orderNo, redeem string) {
	w.t.Helper()
	orderNo, redeem, err := w.AgentPays(w.ctx, wanted)
	w.ok(err)
	return orderNo, redeem
}

func (w *world) answerCalls(method, result string) {
	w.Alipay.SetHook(func(called, _ string) string {
		if called == method {
			return w.Alipay.Reply(method, result)
		}
		return ""
	})
}

func TestAnAgentPaysOnceAndIsServedOnce(t *testing.T) {
	w := newAgentWorld(t)
	agent := w.staff("agent")
	first := w.posts("/agent/bills", "{"+wanted+"}", 201)
	equal(w, "the same bill", w.posts("/agent/bills", "{"+wanted+"}", 200).Body, first.Body)
	no, redeem := w.agentPays()
	agent.sees("/orders/"+no, "No payment is known")
	w.posts("/agent/proofs", strings.Replace(redeem, "q=1", "q=2", 1), 409, "proof_mismatch")
	w.posts("/agent/bills", `{"order_no":"second",`+wanted+"}", 409, "bill_open")

	var served atomic.Int64
	var winner atomic.Value
	together(times(10, func() {
		if body := strings.Replace(redeem, "{", `{"request_id":"`+rand.Text()+`",`, 1); w.api(http.MethodPost, "/agent/proofs", body).Status == http.StatusCreated {
			served.Add(1)
			winner.Store(body)
		}
	})...)
	equal(w, "served", served.Load(), 1)
	var accepted struct {
		Header string `json:"payment_validation"`
	}
	w.ok(json.Unmarshal([]byte(w.posts("/agent/proofs", winner.Load().(string), 200).Body), &accepted))
	w.holds(string(must(base64.RawURLEncoding.DecodeString(accepted.Header))), `"validated":true`, `"resource_id":"/search"`)
	w.posts("/agent/proofs", redeem, 409, "proof_used")
	w.pass(time.Hour)
	w.is(no, "paid succeeded resource:delivered")
	equal(w, "calls", fmt.Sprint(w.Alipay.Calls(confirm), w.Alipay.Calls(query)), "1 0")
	agent.sees("/orders/"+no, "Paid by an agent and served", "Fulfillment confirmed", "documents no query")
	w.posts("/agent/bills", "{"+wanted+"}", 201)
}

func TestBadBillsAndProofs(t *testing.T) {
	w := newAgentWorld(t)
	w.posts("/agent/bills", `{"user_id":"bot","sku":"credits","resource_id":"r"}`, 400, "not_a_service")
	w.posts("/agent/bills", `{"user_id":"bot","sku":"search","resource_id":"r&amount=0"}`, 400, `"field":"resource_id"`)
	w.posts("/orders", `{"user_id":"bot","sku":"search"}`, 400, "for_agents")
	no, redeem := w.agentPays()
	with := func(proof string) string { return fmt.Sprintf(`{%s,"payment_proof":%q}`, wanted, proof) }
	w.posts("/agent/proofs", with("not base64!"), 400, "proof_unreadable")
	w.posts("/agent/proofs", with(strings.Repeat("A", 5000)), 400, "too_long")
	w.posts("/agent/proofs", with(sandbox.ProofHeader("1", "guess")), 400, "proof_refused")
	w.answerCalls(verify, `{"code":"40004","sub_code":"TRADE_STATUS_UNPAID"}`)
	w.posts("/agent/proofs", redeem, 402, "not_paid")
	w.Alipay.SetHook(nil)
	w.is(no, "paying processing")

	// A proof is honoured after its bill has expired.
	w.pass(time.Hour)
	w.is(no, "closed closed")
	w.posts("/agent/proofs", redeem, 201)
	w.pass(0)
	w.is(no, "paid succeeded resource:delivered")
}

func TestAProofThatDoesNotMatchServesNothing(t *testing.T) {
	for field, story := range map[string]string{"amount": "review succeeded case:mismatch", "resource_id": "review processing case:mismatch", "out_trade_no": "paying processing"} {
		t.Run(field, func(t *testing.T) {
			w := newAgentWorld(t)
			no, redeem := w.agentPays()
			trade := w.Alipay.Trade(w.get(no).Payments[0].No)
			result := map[string]any{"code": "10000", "active": true, "amount": "0.50", "resource_id": "/search", "out_trade_no": trade.OutTradeNo, "trade_no": trade.TradeNo}
			result[field] = "0.01"
			w.answerCalls(verify, postgres.JSON(result))
			w.posts("/agent/proofs", redeem, 409, "proof_mismatch")
			w.is(no, story)
			equal(w, "cases", w.text("SELECT count(*) FROM cases"), "1")
		})
	}
}

func TestAnUnknownOutcomeNeverYieldsASecondBill(t *testing.T) {
	w := newAgentWorld(t)
	agent := w.staff("agent")
	no, redeem := w.agentPays()
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.posts("/agent/proofs", redeem, 503, "proof_unknown")
	agent.sees("/orders/"+no, "The proof is not verified yet")
	secret := w.Alipay.Trade(w.get(no).Payments[0].No).Agent.Proof
	equal(w, "the proof is shown", strings.Contains(agent.get("/orders/"+no).Body+w.text("SELECT string_agg(e::text, '') FROM events e"), secret), false)
	w.pass(time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
	w.posts("/agent/bills", "{"+wanted+"}", 409, "payment_unsettled")
	w.posts("/agent/bills", `{"order_no":"again",`+wanted+"}", 409, "payment_unsettled")

	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(2 * time.Hour)
	w.is(no, "paid succeeded resource:failed case:undelivered")
	equal(w, "confirmed unserved", w.Alipay.Calls(confirm), 0)
	equal(w, "proofs kept", w.text("SELECT count(*) FROM payments WHERE proof <> ''"), "0")
	agent.sees("/orders/"+no, "Paid, not collected")
	w.posts("/agent/bills", "{"+wanted+"}", 409, "payment_unsettled")

	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.posts("/agent/proofs", redeem, 201)
	w.pass(0)
	agent.sees("/orders/"+no, "Served, not confirmed to Alipay")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(24 * time.Hour)
	w.is(no, "paid succeeded resource:delivered")
}

func TestAProofUsedUpByALostReplyEndsInACase(t *testing.T) {
	w := newAgentWorld(t)
	no, redeem := w.agentPays()
	w.Alipay.SetFaults(sandbox.Faults{LoseSaleReply: true})
	w.posts("/agent/proofs", redeem, 503)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.posts("/agent/proofs", redeem, 503)
	w.posts("/agent/proofs", fmt.Sprintf(`{%s,"payment_proof":%q}`, wanted, sandbox.ProofHeader("1", "guess")), 503)
	w.pass(time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
	w.staff("lead").approve(w.staff("agent").onCase(w.openCase("outcome_overdue"), "dismiss"))
	w.posts("/agent/bills", "{"+wanted+"}", 201)
}

func TestAnUnverifiedProofFindsItsOwnBill(t *testing.T) {
	w := newAgentWorld(t)
	paid, redeem := w.agentPays()
	w.pass(time.Hour)
	w.posts("/agent/bills", `{"order_no":"newer",`+wanted+"}", 201)
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.posts("/agent/proofs", redeem, 503)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(20 * time.Second)
	w.posts("/agent/proofs", redeem, 201)
	w.pass(time.Hour)
	w.is(paid, "paid succeeded resource:delivered")
	w.is("newer", "closed closed")
}

func TestAnAgentsPaymentIsRefundedByHand(t *testing.T) {
	w := newAgentWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, redeem := w.agentPays()
	w.posts("/agent/proofs", redeem, 201)
	w.pass(0)
	agent.sees("/orders/"+no+"/actions/refund", "Alipay documents no refund")
	lead.approve(agent.askRefund(no, "0.50"))
	w.is(no, "paid succeeded resource:delivered case:refund_failed")
	agent.sees("/orders/"+no, "To be refunded by hand")
	equal(w, "refunds sent", w.Alipay.Calls("alipay.trade.refund"), 0)
	lead.approve(agent.onCase(w.openCase("refund_failed"), "dismiss"))
	w.is(no, "paid succeeded resource:delivered")
}

func TestAProofVerifiedJustBeforeACrashIsNotBilledAgain(t *testing.T) {
	w := newAgentWorld(t)
	no, redeem := w.agentPays()
	w.Alipay.SetHook(func(string, string) string { w.proxy.CutAt("lock_name"); return "" })
	w.posts("/agent/proofs", redeem, 500)
	w.Alipay.SetHook(nil)
	w.proxy.CutAt("")
	w.posts("/agent/proofs", redeem, 503)
	w.pass(time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
	w.posts("/agent/bills", "{"+wanted+"}", 409, "payment_unsettled")
}
