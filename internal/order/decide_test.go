package order_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
)

var (
	start = time.Date(2027, 3, 31, 15, 55, 0, 0, time.UTC)
	now   = start.Add(time.Minute)
	late  = start.Add(time.Hour)
	price = money.Amount{Minor: 6800, Currency: "CNY"}
)

func chainIn(state order.State, reason order.Reason, payment order.PaymentState) order.Chain {
	o := &order.Order{State: state, Reason: reason, ExpiresAt: start.Add(15 * time.Minute), Product: order.Product{Amount: price}}
	if payment != "" {
		o.Payments = []order.Payment{{
			No: "P1", Method: order.Method{Provider: "pay"}, Account: "shop", Amount: 6800, State: payment, TradeNo: "T1", ExpiresAt: o.ExpiresAt,
		}}
	}
	return order.Chain{Order: o}
}

func says(signal order.Signal, source order.Source, at time.Time) order.Evidence {
	e := order.Evidence{Signal: signal, Source: source, Provider: "pay", Account: "shop", PaymentNo: "P1", TradeNo: "T1", Amount: price, AskedAt: at}
	if signal == order.SaysRefunded {
		e.Refunded = 100
	}
	return e
}

// The columns of the table below, in order.
var signals = []struct {
	signal order.Signal
	source order.Source
	at     time.Time
}{
	{order.Start, order.FromMerchant, now}, {order.Cancel, order.FromStaff, now}, {order.Expire, order.FromTimer, late},
	{order.Supersede, order.FromSystem, now}, {order.SaysPaid, order.FromNotice, now}, {order.SaysPaid, order.FromQuery, now},
	{order.SaysWaiting, order.FromQuery, now}, {order.SaysNotFound, order.FromQuery, now}, {order.SaysNotFound, order.FromQuery, late},
	{order.SaysDeclined, order.FromQuery, now}, {order.SaysClosed, order.FromNotice, now}, {order.SaysClosed, order.FromQuery, late},
	{order.SaysRefunded, order.FromNotice, now}, {order.SaysUnknown, order.FromQuery, late},
}

// A cell is the next state, "." for no move, or "x" for refused; "+" delivers and "!" opens a case.
const everyPair = `
state   reason            payment    | start  cancel expire supersede paid-notice paid-query waiting absent absent-late declined closed closed-late refund unknown
created -                 -          | paying closed closed closed    x           x          x       x      x           x        x      x           x      x
paying  -                 processing | .      closed x      closed    paid+       paid+      .       .      closed      failed   failed closed      .!     .
failed  -                 failed     | paying closed closed closed    review      paid+      .       .      .           .        .      .           .!     .
paid    -                 succeeded  | x      x      x      x         .           .          .       .      .           .        .      .!          .!     .
paid    -                 processing | x      x      x      x         .!          .!         .       .      .           .        .      .           .!     .
closed  expired           closed     | x      .      x      x         review      paid+      .       .      .           .        .      .           .!     .
closed  cancelled         processing | x      .      x      x         review!     review!    .       .      .           .        .      .           .!     .
closed  superseded        processing | x      .      x      x         review!     review!    .       .      .           .        .      .           .!     .
review  overdue           unknown    | x      x      x      closed    paid+       paid+      paying  paying closed      failed   failed closed      .!     .
review  paid_late         succeeded  | x      x      x      x         .           paid+      .       .      .           .        .      .!          .!     .
review  mismatched        processing | x      x      x      x         .           paid+      .       .      closed      failed   failed closed      .!     .
review  paid_after_cancel succeeded  | x      x      x      x         .           .          .       .      .           .        .      .!          .!     .
review  chain_paid        succeeded  | x      x      x      x         .           .          .       .      .           .        .      .!          .!     .
closed  refunded          succeeded  | x      .      x      x         .           .          .       .      .           .        .      .!          .!     .
`

func TestEveryStateAndSignal(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(everyPair), "\n")
	columns := strings.Fields(lines[0])[4:]
	var covered []order.State
	for _, line := range lines[1:] {
		row := strings.Fields(line)
		state, reason, payment := order.State(row[0]), strings.Trim(row[1], "-"), strings.Trim(row[2], "-")
		covered = append(covered, state)
		for i, s := range signals {
			chain := chainIn(state, order.Reason(reason), order.PaymentState(payment))
			if state == order.Paid && payment != "succeeded" {
				chain.Order.Payments = append(chain.Order.Payments, order.Payment{No: "P0", Amount: 6800, State: order.PaymentSucceeded})
			}
			if got := cell(state, order.Decide(chain, says(s.signal, s.source, s.at), s.at)); got != row[4+i] {
				t.Errorf("%v on %s: got %s, want %s", row[:3], columns[i], got, row[4+i])
			}
		}
	}
	for _, state := range order.States {
		if !slices.Contains(covered, state) {
			t.Errorf("the table lacks %s", state)
		}
	}
}

func cell(from order.State, d order.Decision) string {
	text := string(d.State)
	switch {
	case d.Outcome == order.Refused:
		return "x"
	case d.State == from:
		text = "."
	}
	if d.Deliver {
		text += "+"
	}
	if d.Open != "" || d.RefundedOutside {
		text += "!"
	}
	return text
}

func TestEvidenceThatDoesNotMatchDeliversNothing(t *testing.T) {
	for field, spoil := range map[string]func(*order.Evidence){
		"provider": func(e *order.Evidence) { e.Provider = "other" },
		"merchant": func(e *order.Evidence) { e.Account = "other" },
		"currency": func(e *order.Evidence) { e.Amount.Currency = "JPY" },
		"amount":   func(e *order.Evidence) { e.Amount.Minor++ },
	} {
		for source, want := range map[order.Source]string{order.FromNotice: ".!", order.FromQuery: "review!"} {
			e := says(order.SaysPaid, source, now)
			spoil(&e)
			d := order.Decide(chainIn(order.Paying, "", order.PaymentProcessing), e, now)
			// Money that the provider itself says it took is recorded, at its own amount.
			recorded := field == "amount" && source == order.FromQuery
			if cell(order.Paying, d) != want || d.Mismatch != field || d.Payment.Live() == recorded || (d.Payment.Amount == 6801) != recorded {
				t.Errorf("wrong %s by %s: %+v", field, source, d)
			}
		}
	}
}

func TestChainDeliversOnce(t *testing.T) {
	chain := chainIn(order.Closed, order.Expired, order.PaymentClosed)
	chain.Others = []*order.Order{{State: order.Paid}}
	d := order.Decide(chain, says(order.SaysPaid, order.FromQuery, late), late)
	if d.Deliver || d.Reason != order.ChainPaid || d.Open != order.CasePaidTwice || d.AtStake != price {
		t.Fatalf("%+v", d)
	}
}

func TestCancelNeedsAQueryOfTheLivePayment(t *testing.T) {
	d := order.Decide(chainIn(order.Paying, "", order.PaymentProcessing), order.Evidence{Signal: order.Cancel}, now)
	if d.Outcome != order.Refused {
		t.Fatalf("%+v", d)
	}
}

// follow answers every due query the same way until the timer stops, and lists the gaps.
func follow(t *testing.T, chain order.Chain, signal order.Signal) (gaps []time.Duration, cases int) {
	t.Helper()
	o, at := chain.Order, start
	o.Payments[0].NextQueryAt = order.NextQuery(o, &o.Payments[0], at)
	for due := o.DueAt(); !due.IsZero(); due = o.DueAt() {
		if gaps = append(gaps, due.Sub(at)); len(gaps) > 100 {
			t.Fatal("the queries never end")
		}
		at = due
		d := order.Decide(chain, says(signal, order.FromQuery, at), at)
		o.State, o.Reason, o.Payments[0] = d.State, d.Reason, d.Payment
		if d.Open != "" {
			cases++
		}
	}
	return gaps, cases
}

func TestAbandonedCheckoutClosesWithoutACase(t *testing.T) {
	chain := chainIn(order.Paying, "", order.PaymentProcessing)
	gaps, cases := follow(t, chain, order.SaysNotFound)
	if fmt.Sprint(gaps[:3]) != "[2s 5s 10s]" || gaps[len(gaps)-1] != order.NotFoundMargin || cases != 0 || chain.Order.Reason != order.Expired {
		t.Fatalf("gaps %v, %d cases, order %+v", gaps, cases, chain.Order)
	}
}

func TestUnknownAnswersEndInReviewAndNeverClose(t *testing.T) {
	chain := chainIn(order.Paying, "", order.PaymentProcessing)
	_, cases := follow(t, chain, order.SaysUnknown)
	if o := chain.Order; o.State != order.Review || o.LivePayment() == nil || cases == 0 {
		t.Fatalf("%d cases, order %+v", cases, o)
	}
}

func TestOnlyAReviewCanBeSettled(t *testing.T) {
	want := map[order.Signal]string{order.Release: "paid+", order.Disown: ".", order.WriteOff: "closed", order.Empty: "x", order.GiveUp: "x"}
	for _, state := range order.States {
		for signal, inReview := range want {
			got := cell(state, order.Decide(chainIn(state, "", order.PaymentSucceeded), says(signal, order.FromStaff, now), now))
			if (state == order.Review && got != inReview) || (state != order.Review && got != "x") {
				t.Errorf("%s on %s: got %s", signal, state, got)
			}
		}
	}
}

func TestEveryRefundStateAndSignal(t *testing.T) {
	signals := []order.Signal{order.SaysRefunded, order.SaysDeclined, order.SaysNotFound, order.SaysUnknown, order.GiveUp}
	for state, want := range map[order.RefundState]string{
		order.RefundPending:   "succeeded failed! pending unknown failed!",
		order.RefundUnknown:   "succeeded failed! unknown unknown failed!",
		order.RefundSucceeded: "succeeded succeeded succeeded succeeded succeeded",
		order.RefundFailed:    "failed! failed failed failed failed",
	} {
		var got []string
		for _, signal := range signals {
			chain := chainIn(order.Paid, "", order.PaymentSucceeded)
			chain.Order.Refunds = []order.Refund{{No: "R1", PaymentNo: "P1", Amount: 100, State: state, Attempts: 1}}
			e := says(signal, order.FromRefund, now)
			if e.RefundNo = "R1"; signal != order.SaysRefunded {
				e.Refunded = 0
			}
			d := order.Decide(chain, e, now)
			got = append(got, string(d.Refund.State)+strings.TrimPrefix(cell(order.Paid, d), "."))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", state, got, want)
		}
	}
}

func TestSharesOfAFullRefundAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		whole, p := random.Int64N(1e12), &order.Payment{Amount: 1 + random.Int64N(1e12)}
		var refunded, taken int64
		for refunded < p.Amount {
			amount := 1 + random.Int64N(p.Amount-refunded)
			taken, refunded = taken+order.Share(whole, p, refunded, amount), refunded+amount
		}
		if taken != whole {
			t.Fatalf("%d of %d taken back on a payment of %d", taken, whole, p.Amount)
		}
	}
}

func TestTheStateDiagramShowsTheLegalMoves(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, from := range order.States {
		for _, to := range order.States {
			if drawn := strings.Contains(string(page), fmt.Sprint(from, " --> ", to)); drawn != (from != to && order.CanMove(from, to)) {
				t.Errorf("%s to %s: drawn is %t", from, to, drawn)
			}
		}
	}
}
