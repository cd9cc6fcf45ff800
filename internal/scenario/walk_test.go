package scenario

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/orderdb"
	"paydesk/internal/sandbox"
)

var walks = flag.Int("walks", 4, "seeds for TestRandomWalk")

// walker does random things to one order, as buyer, provider and staff.
type walker struct {
	*world
	random      *rand.Rand
	agent, lead person
	no          string
	// theirs is the provider of the order in hand, and method the body that pays it.
	theirs sandbox.Provider
	method string
	steps  []string
}

func (k *walker) pick(options ...string) string {
	if len(options) == 0 {
		return ""
	}
	return options[k.random.IntN(len(options))]
}

func (k *walker) list(query string) []string {
	return strings.Fields(k.text("SELECT string_agg(x::text, ' ') FROM ("+query+") rows (x)", k.no))
}

func (k *walker) payments() []string {
	return k.list("SELECT payment_no FROM payments p JOIN orders o ON o.id = order_id WHERE order_no = ? ORDER BY p.created_at")
}

func (k *walker) openCases() []string {
	return k.list("SELECT c.id FROM cases c JOIN orders o ON o.id = order_id WHERE order_no = ? AND closed_at IS NULL ORDER BY c.id")
}

func (k *walker) sound(status int) {
	if status >= http.StatusInternalServerError {
		k.t.Errorf("status %d after %v", status, k.steps)
	}
}

// ask sends a form, which may well be refused, and has a lead approve whatever it asked for.
func (k *walker) ask(path string, fields ...string) {
	k.steps = append(k.steps, fmt.Sprint(path, fields))
	k.sound(k.agent.get(path).Status)
	k.sound(k.agent.post(path, append(fields, "reason", "walk")...).Status)
	for _, id := range strings.Fields(k.text("SELECT string_agg(id::text, ' ') FROM requests WHERE state = 'pending'")) {
		if k.random.IntN(5) > 0 {
			k.sound(k.lead.get("/approvals/" + id).Status)
			k.sound(k.lead.post("/approvals/" + id + "/approve").Status)
		}
	}
}

func (k *walker) step() {
	payment, action := k.pick(k.payments()...), "/orders/"+k.no+"/actions/"
	name := k.pick("pay", "pay", "portal", "fault", "calm", "wait", "wait", "close", "checkout", "abandon", "reprice", "receiver", "stray",
		"refund", "refund", "settle", "dismiss", "requery", "compensate")
	k.steps = append(k.steps, name)
	unpaid := k.theirs.Books(payment).Paid == 0
	// The sandbox refuses what is impossible, and that is a step like any other.
	switch {
	case name == "pay" && unpaid:
		_ = k.theirs.PayLate(payment)
	case name == "abandon" && unpaid:
		_ = k.theirs.Abandon(payment)
	case name == "reprice" && unpaid:
		_ = k.theirs.Reprice(payment, "58.00")
	case name == "portal":
		_ = k.theirs.RefundInPortal(payment, k.pick("10.00", "58.00", "68.00"))
	case name == "fault":
		k.SetFaults([]sandbox.Faults{{Busy: true}, {ShortOfFunds: true}, {LoseRefundReply: true, LoseSaleReply: true}, {Repeat: 1}, {Reorder: true}}[k.random.IntN(5)])
	case name == "calm":
		k.SetFaults(sandbox.Faults{})
	case name == "wait":
		k.pass(must(time.ParseDuration(k.pick("0s", "25s", "3m"))))
	case name == "close":
		k.api(http.MethodPost, "/orders/"+k.no+"/close", "")
	case name == "checkout" && k.get(k.no).State == "failed":
		_, _ = k.Checkout(k.ctx, k.no, k.method)
	case name == "receiver":
		k.Merchant.SetDown(k.random.IntN(2) == 0)
	case name == "stray" && k.method == pagePay:
		stray := fmt.Sprint(k.no, "_", len(k.steps))
		k.ok(k.Alipay.PayElsewhere(stray, k.pick("68.00", "58.00"), k.URL+"/callbacks/alipay"))
		k.ask("/cases/"+k.text("SELECT coalesce(max(id), 0) FROM cases WHERE payment_no = ?", stray)+"/actions/attach", "order_no", k.no)
	case name == "refund":
		k.ask(action+name, "amount", k.pick("10", "58", "68"))
	case name == "settle":
		k.ask(action+name, "outcome", k.pick("deliver", "refund", "unpaid"))
	case name == "compensate":
		k.ask(action+name, "days", "2", "purpose", k.pick("extra", "in_place"))
	case name == "requery":
		k.ask(action + name)
	case name == "dismiss":
		k.ask("/cases/" + k.pick(append(k.openCases(), "0")...) + "/actions/dismiss")
	}
	k.sound(k.agent.get("/orders/" + k.no).Status)
}

// finish stops the faults, compares our books with the provider's, and ends every case through the console.
func (k *walker) finish() {
	k.SetFaults(sandbox.Faults{})
	k.Merchant.SetDown(false)
	k.pass(25 * time.Hour)
	k.agent.post("/orders/" + k.no + "/actions/requery")
	k.pass(time.Minute)
	if breaches := k.breaches(); breaches != nil {
		k.t.Fatalf("%v after %v", breaches, k.steps)
	}
	o := must(orderdb.ByNo(k.ctx, k.DB, k.no))
	var held int64
	for _, p := range o.Payments {
		held += k.theirs.Books(p.No).Held()
	}
	for _, r := range o.Refunds {
		if _, made := k.theirs.Books(r.PaymentNo).Refunds[r.No]; made != (r.State == "succeeded") {
			k.t.Errorf("refund %+v after %v", r, k.steps)
		}
	}
	if o.Held() != held {
		k.t.Errorf("we think that we hold %d, and the provider %d: %s after %v", o.Held(), held, k.story(k.no), k.steps)
	}
	for tries := 0; len(k.openCases()) > 0 && tries < 30; tries++ {
		id := k.pick(k.openCases()...)
		k.agent.post("/cases/"+id+"/close", "note", "walk")
		k.ask("/cases/" + id + "/actions/dismiss")
		k.pass(time.Minute)
	}
	if story := k.story(k.no); strings.Contains(story, "case:") || strings.HasPrefix(story, "review") {
		k.t.Errorf("no way out of %s after %v", story, k.steps)
	}
}

func TestRandomWalk(t *testing.T) {
	for seed := range uint64(*walks) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			w.product("all", `"amount":6800,"credits":1000,"membership_days":30,"webhook":true`)
			k := &walker{world: w, random: rand.New(rand.NewPCG(seed, 1)), agent: w.staff("agent"), lead: w.staff("lead")}
			for round := range 6 {
				sku := k.pick("credits", "all")
				if k.theirs, k.method = w.Alipay, k.pick(pagePay, pagePay, swishPay, hostedPay); k.method != pagePay {
					k.theirs, sku = w.Swedbank, "kronor"
				}
				k.no = w.order(fmt.Sprint("u", round), sku, `"expires_in":120`, fmt.Sprintf(`"order_no":"W%d"`, round))
				must(k.Checkout(k.ctx, k.no, k.method))
				k.steps = nil
				for range 20 {
					k.step()
				}
				k.finish()
			}
			equal(w, "requests that hit an error", w.text("SELECT count(*) FROM requests WHERE result = 'internal_error'"), "0")
		})
	}
}
