package transition

import (
	"context"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

// refundSpacing is what providers ask for between two refunds of one trade.
const refundSpacing = 3 * time.Second

// StartRefund stores an approved refund of a locked order, under the number that every attempt will use,
// and takes back its credits and days. It calls nobody: Advance sends it.
func (s *Service) StartRefund(tx *postgres.Tx, chain order.Chain, r order.Refund, actor string) error {
	o := chain.Order
	if p := o.Payment(r.PaymentNo); p == nil || r.Amount <= 0 || r.Amount > o.Refundable(p) {
		return fault.New(fault.Conflict, "result.over_refund")
	}
	r.No, r.State, r.CreatedAt, r.NextAt = NewNumber("RF", tx.Now), order.RefundPending, tx.Now, tx.Now
	for _, earlier := range o.Refunds {
		for _, at := range []time.Time{earlier.SentAt, earlier.NextAt} {
			if earlier.PaymentNo == r.PaymentNo && at.Sub(r.NextAt).Abs() < refundSpacing {
				r.NextAt = at.Add(refundSpacing)
			}
		}
	}
	o.Refunds = append(o.Refunds, r)
	tx.Write(`INSERT INTO refunds (refund_no, order_id, payment_no, request_id, amount, credits, days, state, created_at, next_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, r.No, o.ID, r.PaymentNo, r.RequestID, r.Amount, r.Credits, r.Days, r.State, r.CreatedAt, r.NextAt)
	orderdb.Append(tx, o.ID, order.Event{
		Kind: order.RefundStarted, Source: order.FromStaff, Actor: actor, PaymentNo: r.PaymentNo,
		Detail: order.Detail{RefundNo: r.No, Money: o.Sum(r.Amount), RequestID: r.RequestID},
	})
	TakeBack(tx, o, r.No, r.Credits, r.Days)
	saveOrder(tx, o)
	s.followUp(tx, chain)
	return nil
}

// TakeBack debits what refunded money had bought. The key names the cause.
func TakeBack(tx *postgres.Tx, o *order.Order, key string, credits int64, days int) {
	adjust(tx, o, order.GrantsTakenBack, ledger.Entry{Key: key, Kind: ledger.Refund, Credits: -credits, Days: -days})
}

func restore(tx *postgres.Tx, o *order.Order, r order.Refund) {
	adjust(tx, o, order.GrantsRestored, ledger.Entry{Key: r.No + "_restored", Kind: ledger.Restored, Credits: r.Credits, Days: r.Days})
}

func adjust(tx *postgres.Tx, o *order.Order, kind order.EventKind, e ledger.Entry) {
	if e.Credits == 0 && e.Days == 0 {
		return
	}
	e.UserID, e.OrderID = o.UserID, o.ID
	ledger.Book(tx, e)
	orderdb.Append(tx, o.ID, order.Event{
		Kind: kind, Source: order.FromSystem, Detail: order.Detail{Credits: max(e.Credits, -e.Credits), Days: max(e.Days, -e.Days)},
	})
}

func saveRefund(tx *postgres.Tx, r *order.Refund) {
	tx.Write("UPDATE refunds SET state = ?, attempts = ?, unsent = ?, accepted = ?, code = ?, reference = ?, sent_at = ?, next_at = ?, finished_at = ? WHERE refund_no = ?",
		r.State, r.Attempts, r.Unsent, r.Accepted, r.Code, r.Reference, postgres.Time(r.SentAt), postgres.Time(r.NextAt), postgres.Time(r.FinishedAt), r.No)
}

// pushRefund makes one attempt at an unfinished refund. One that was sent before is looked up first, and
// sent again, under the same number, only if the provider says that it has no such refund, or has no other way to say.
func (s *Service) pushRefund(ctx context.Context, o *order.Order, unfinished order.Refund, by asker) (err error) {
	if err := s.gate.Enter(ctx, o.Payment(unfinished.PaymentNo).Provider, false); err != nil {
		return s.heldBack(ctx, o, err)
	}
	by.admitted = true
	claimed, refundNo := false, unfinished.No
	o, err = s.locked(ctx, o.ID, func(tx *postgres.Tx, chain order.Chain) error {
		r := chain.Order.Refund(refundNo)
		due := !r.NextAt.IsZero() && !r.NextAt.After(tx.Now)
		byHand := by.actor != "" && r.Attempts > 0 && tx.Now.Sub(r.SentAt) >= order.RefundSettles
		if claimed = r.Unfinished() && (due || byHand); claimed {
			r.Attempts, r.SentAt, r.NextAt = r.Attempts+1, tx.Now, tx.Now.Add(queue.Lease)
			saveRefund(tx, r)
			saveOrder(tx, chain.Order)
		}
		return nil
	})
	if err != nil || !claimed {
		return err
	}
	r := o.Refund(refundNo)
	if r.Attempts > 1 {
		after, e, err := s.askOfRefund(ctx, o, r, order.FromRefundQuery, by)
		if err != nil || (e.Signal != order.SaysNotFound && !e.Resend) || after.Refund(refundNo).NextAt.IsZero() {
			return err
		}
		by.admitted = false
	}
	_, _, err = s.askOfRefund(ctx, o, r, order.FromRefund, by)
	return err
}
