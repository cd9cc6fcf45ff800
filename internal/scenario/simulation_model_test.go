package scenario

import (
	"fmt"
	"slices"
	"strings"

	"paydesk/internal/rig"
)

// The model knows what the actors did, and reads the providers' books and the merchant's receiver. From Paydesk it takes
// only the API's answers and plain rows, and it shares no code with it.

// rows are what Paydesk has stored of an order, beside what its API says.
type rows struct {
	Cases  []string
	Ledger []struct {
		Kind          string
		Credits, Days int64
	}
}

func (s *simulation) judge() {
	asksOf, balances, endings := map[*purchase][]*ask{}, map[string]int64{}, map[string]int{}
	for _, a := range s.asks {
		asksOf[a.of] = append(asksOf[a.of], a)
	}
	var stored map[string]rows
	s.ok(s.DB.Read(s.ctx, &stored, `SELECT json_object_agg(order_no, json_build_object('ledger', l.entries, 'cases', c.kinds)) FROM orders o
		LEFT JOIN (SELECT order_id, json_agg(ledger) AS entries FROM ledger GROUP BY 1) l ON l.order_id = o.id
		LEFT JOIN (SELECT order_id, json_agg(kind) AS kinds FROM cases WHERE closed_at IS NULL GROUP BY 1) c ON c.order_id = o.id`))
	equal(s.world, "orders", len(stored), len(s.sales))
	for _, o := range s.sales {
		ours, has := s.get(o.no), stored[o.no]
		for _, fault := range slices.Concat(o.judgeMoney(ours, has, asksOf[o]), s.judgeGoods(o, ours, has, asksOf[o])) {
			s.t.Errorf("%s: %s. It is %s, after: %s\n%s", o.no, fault, s.story(o.no), strings.Join(o.steps, ", "), s.text(`SELECT string_agg(concat_ws(' ',
				to_char(at, 'HH24:MI:SS.MS'), kind, provider, source, code, e.state), e'\n' ORDER BY e.id) FROM events e JOIN orders o ON o.id = order_id WHERE order_no = ?`, o.no))
		}
		for _, entry := range has.Ledger {
			balances[o.user] += entry.Credits
		}
		for _, ending := range append(has.Cases, ours.State, fmt.Sprint("refunded:", ours.Refunded > 0)) {
			endings[ending]++
		}
	}
	for user, credits := range balances {
		equal(s.world, "the balance of "+user, s.credits(user), credits)
	}
	equal(s.world, "requests that hit an error, or never ended", s.text("SELECT count(*) FROM requests WHERE result = 'internal_error' OR state = 'approved'"), "0")
	s.t.Logf("%d orders and %d requests: %v", len(s.sales), len(s.asks), endings)
}

type faults []string

func (f *faults) unless(holds bool, format string, args ...any) {
	if !holds {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// judgeMoney wants every minor unit that the provider took to be known, and to have bought the order, gone back, or be in a case.
func (o *purchase) judgeMoney(ours rig.Order, has rows, asks []*ask) (found faults) {
	var paid, held, known int64
	var cleared []int64
	settlements, accepted := 0, false
	for _, a := range asks {
		if a.approved && a.action == "refund" {
			cleared = append(cleared, a.value)
		} else if a.approved && a.action == "settle" {
			settlements, accepted = settlements+1, accepted || a.outcome == "deliver"
		}
	}
	found.unless(len(ours.Payments) == len(o.payments), "the buyer was given %d payments", len(o.payments))
	for _, p := range ours.Payments {
		books := o.theirs.Books(p.No)
		paid, held = paid+books.Paid, held+books.Held()
		if p.State == "succeeded" {
			known += books.Paid
		}
		found.unless(books.Paid > 0 || p.State != "succeeded", "nothing was taken for %s", p.No)
		for number, amount := range books.Refunds {
			if i := slices.Index(cleared, amount); i >= 0 && !strings.HasPrefix(number, "PORTAL") {
				cleared = slices.Delete(cleared, i, i+1)
			} else {
				found.unless(strings.HasPrefix(number, "PORTAL") || settlements > 0, "no lead approved refund %s of %d", number, amount)
			}
		}
	}
	inCase := len(has.Cases) > 0
	found.unless(known == paid || slices.Contains(has.Cases, "mismatch"), "the provider took %d, and we know of %d", paid, known)
	found.unless(ours.Refunded == paid-held || known != paid, "the provider gave back %d, and we say %d", paid-held, ours.Refunded)
	switch ours.State {
	case "paid":
		found.unless(paid >= price || (paid > 0 && accepted), "it is paid with %d, which no lead accepted", paid)
		found.unless(held <= price || inCase, "%d is held for it with no case", held)
	case "closed":
		found.unless(held == 0 || inCase, "%d is held for it with no case", held)
	default:
		found.unless(ours.State == "review" && inCase, "it is neither settled nor in a case")
	}
	return found
}

// judgeGoods wants each thing that was bought or granted to have arrived once, and nothing else.
func (s *simulation) judgeGoods(o *purchase, ours rig.Order, has rows, asks []*ask) (found faults) {
	var bought, days, taken int64
	var cleared []int64
	for _, a := range asks {
		if a.approved && a.action == "compensate" {
			cleared = append(cleared, a.value)
		}
	}
	for _, entry := range has.Ledger {
		switch i := slices.Index(cleared, entry.Credits); {
		case entry.Kind == "purchase":
			bought, days = bought+entry.Credits, days+entry.Days
		case entry.Kind != "compensation":
			taken -= entry.Credits
		case i >= 0:
			cleared = slices.Delete(cleared, i, i+1)
		default:
			found.unless(false, "no lead could approve the grant of %d", entry.Credits)
		}
	}
	found.unless(taken >= 0 && taken <= bought, "%d credits were taken back of %d", taken, bought)
	ids, accepted := map[string]bool{}, false
	if o.webhook {
		for _, m := range s.Merchant.Messages(o.no) {
			ids[m.ID], accepted = true, accepted || m.Accepted
		}
	}
	found.unless(len(ids) <= 1, "the merchant was asked to deliver under %d ids", len(ids))
	whole := bought == o.credits && days == o.days && accepted == o.webhook
	if ours.State != "paid" {
		found.unless(bought == 0 && days == 0 && len(ids) == 0, "it was delivered unpaid")
	} else if !whole {
		found.unless((bought == 0 || bought == o.credits) && (days == 0 || days == o.days), "it gave %d credits and %d days", bought, days)
		// A refund of the whole withdraws what is still owed; if that refund fails, there is a case.
		found.unless(ours.Refunded >= price || len(has.Cases) > 0, "it is undelivered, not refunded, and has no case")
	}
	return found
}
