package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"
)

// Subscription is one as Alipay knows it. Nothing renews it by itself: Change is its buyer, and its calendar.
type Subscription struct {
	ID, Customer, Price, NextPrice, Metadata, Title, Status string
	Start, End, GraceEnd, LinkEnd                           time.Time
	GraceDays                                               int
	Ending                                                  bool
	// Charges are the numbers of its trades, and Kinds the pay_type of each.
	Charges, Kinds []string
}

type price struct {
	Fen  int64
	Days int
}

// refundBatch is one refund of one trade. It is made at once, though its call says that it is pending.
type refundBatch struct {
	Subscription, Trade, RequestNo, Scene string
	Fen                                   int64
	At                                    time.Time
}

// recurring is the books of subscriptions. Its lock is taken before that of the trades.
type recurring struct {
	mutex         *sync.Mutex
	journal       io.Writer
	Prices        map[string]price
	Subscriptions map[string]*Subscription
	Batches       map[string]refundBatch
	// outbox holds messages until the lock is let go.
	outbox []notice
}

func newRecurring() recurring {
	return recurring{mutex: new(sync.Mutex), journal: io.Discard, Prices: map[string]price{}, Subscriptions: map[string]*Subscription{}, Batches: map[string]refundBatch{}}
}

// KeepSubscriptionsIn loads the subscriptions from a journal, and appends every later change to it.
func (a *Alipay) KeepSubscriptionsIn(journal io.ReadWriter) {
	b := &a.recurring
	b.journal = replay(journal, func(saved *recurring) {
		b.Prices, b.Subscriptions, b.Batches = saved.Prices, saved.Subscriptions, saved.Batches
	})
}

func (a *Alipay) withBooks(work func(*recurring)) {
	b := &a.recurring
	b.mutex.Lock()
	count := len(b.Prices) + len(b.Subscriptions)
	work(b)
	outbox := b.outbox
	if b.outbox = nil; b.journal != io.Discard && (outbox != nil || count != len(b.Prices)+len(b.Subscriptions)) {
		_ = json.NewEncoder(b.journal).Encode(b)
	}
	b.mutex.Unlock()
	for _, n := range outbox {
		a.dispatch(n)
	}
}

func newID() string { return fmt.Sprintf("2088%020d", rand.Int64()) }

// Subscription reads the books.
func (a *Alipay) Subscription(id string) (s Subscription) {
	a.withBooks(func(b *recurring) { s = *cmp.Or(b.Subscriptions[id], &s) })
	return s
}

// Subscriptions counts all that were ever made.
func (a *Alipay) Subscriptions() (count int) {
	a.withBooks(func(b *recurring) { count = len(b.Subscriptions) })
	return count
}

// Move is something that happens to a subscription at Alipay.
type Move string

// The moves.
const (
	// Sign is the buyer agreeing, and making the first payment.
	Sign Move = "sign"
	// Renew charges the next period, also out of grace. Fail is that charge not going through, or the period or its grace running out.
	Renew Move = "renew"
	Fail  Move = "fail"
	// Unsubscribe and Resume are the buyer booking the end in the app, and undoing that.
	Unsubscribe Move = "unsubscribe"
	Resume      Move = "resume"
	// Upgrade charges half the price more, for a plan of twice the price. Downgrade books one of half.
	Upgrade   Move = "upgrade"
	Downgrade Move = "downgrade"
	// EndWithRefund is a cancellation in the portal that returns half of the last charge. Penalty is Alipay returning all that is left of it.
	EndWithRefund Move = "end-with-refund"
	Penalty       Move = "penalty"
)

// Change makes a move, and sends its messages through the switches.
func (a *Alipay) Change(id string, move Move) (err error) {
	a.withBooks(func(b *recurring) {
		s := b.Subscriptions[id]
		if s == nil {
			err = errors.New("no such subscription")
			return
		}
		plan, running := b.Prices[s.Price], s.Status == "ACTIVE" || s.Status == "PAST_DUE"
		another := func(fen int64) string {
			id := newID()
			b.Prices[id] = price{fen, plan.Days}
			return id
		}
		switch {
		case move == Sign && s.Status == "INCOMPLETE" && a.now().Before(s.LinkEnd):
			s.End = a.now()
			a.nextPeriod(s, "active", "subscription_create")
		case move == Penalty && s.Charges != nil:
			a.refundLast(s, 1, "AUTO_PENALTY")
		case !running || move == Sign || (move == Renew && s.Ending):
			err = fmt.Errorf("%s is not possible in %s", move, s.Status)
		case move == Renew:
			s.Price, s.NextPrice = cmp.Or(s.NextPrice, s.Price), ""
			a.nextPeriod(s, "period_extend", "subscription_cycle")
		case move == Fail && s.Status == "ACTIVE" && s.GraceDays > 0 && !s.Ending:
			s.Status, s.GraceEnd = "PAST_DUE", s.End.AddDate(0, 0, s.GraceDays)
			a.announce(s, "past_due", fields{})
		case move == Fail:
			a.end(s, 0)
		case move == EndWithRefund:
			a.end(s, 2)
		case move == Unsubscribe:
			s.Ending = true
			a.announce(s, "cancel_at_period_end", fields{})
		case move == Resume:
			s.Ending, s.NextPrice = false, ""
			a.announceUnpaid(s, "item_cancel_revert", plan.Fen)
		case move == Upgrade:
			s.Price = another(2 * plan.Fen)
			a.announce(s, "item_update", a.charge(s, plan.Fen/2, "subscription_upgrade"))
		case move == Downgrade:
			s.NextPrice = another(plan.Fen / 2)
			a.announceUnpaid(s, "item_downgrade", plan.Fen/2)
		}
	})
	return err
}

func (a *Alipay) nextPeriod(s *Subscription, change, kind string) {
	plan := a.recurring.Prices[s.Price]
	s.Status, s.Start, s.End, s.GraceEnd = "ACTIVE", s.End, s.End.AddDate(0, 0, plan.Days), time.Time{}
	a.announce(s, change, a.charge(s, plan.Fen, kind))
}

// charge makes a trade, and gives what a message says of it.
func (a *Alipay) charge(s *Subscription, fen int64, kind string) fields {
	no := newID()
	a.mutex.Lock()
	a.trades[no] = &Trade{OutTradeNo: no, Amount: toYuan(fen), Subject: s.Title}
	a.mutex.Unlock()
	trade, _ := a.change(no, func(t *Trade) error {
		t.Status, t.PaidAt = "TRADE_SUCCESS", a.now()
		return nil
	})
	s.Charges, s.Kinds = append(s.Charges, no), append(s.Kinds, kind)
	return fields{"order_no": no, "out_trade_no": no, "trade_no": trade.TradeNo, "pay_amount": fmt.Sprint(fen)}
}

// end cancels now. Unless share is 0, it gives back that part of the last charge: 2 is a half.
func (a *Alipay) end(s *Subscription, share int64) {
	more := fields{}
	if s.Status = "CANCELED"; share > 0 {
		id := a.refundLast(s, share, "MERCHANT_INITIATED")
		more["refund"] = asText(fields{"refund_amount": fmt.Sprint(a.recurring.Batches[id].Fen), "refund_payment_order_id": id})
	}
	a.announce(s, "cancel", more)
}

func (a *Alipay) refundLast(s *Subscription, share int64, scene string) string {
	t := a.Trade(s.Charges[len(s.Charges)-1])
	id, _ := a.refundBatch(refundBatch{Subscription: s.ID, Trade: t.OutTradeNo, RequestNo: newID(), Scene: scene, Fen: (toFen(t.Amount) - t.Refunded()) / share}, false)
	return id
}

func (a *Alipay) refundBatch(batch refundBatch, shortOfFunds bool) (id string, made bool) {
	_, _ = a.change(batch.Trade, func(t *Trade) error {
		made = refund(t, business{OutRequestNo: batch.RequestNo, RefundAmount: json.Number(toYuan(batch.Fen))}, shortOfFunds).FundChange == "Y"
		return nil
	})
	if id, batch.At = newID(), a.now(); made {
		a.recurring.Batches[id] = batch
		content := a.describeBatch(id)
		content["details"] = asText(content["details"])
		a.queueMessage("alipay.trade.commercial.batchrefund.changed", content)
	}
	return id, made
}
