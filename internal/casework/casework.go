// Package casework is what staff do without approval, because it moves no value: notes, owning and
// closing cases, and runbooks. Each act is logged in its own transaction.
package casework

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// MaxText is the longest note or runbook, in characters.
const MaxText = 4000

// Desk does the work.
type Desk struct{ DB *postgres.DB }

// Target is an order by number, or else a case by id.
type Target struct {
	OrderNo string
	CaseID  int64
}

// held is a target under its locks. Either of its order and its case may be nil.
type held struct {
	tx     *postgres.Tx
	order  *order.Order
	inCase *order.Case
	// entry is logged when the work is done, unless its action is cleared because nothing changed.
	entry audit.Entry
}

func (d Desk) work(ctx context.Context, by authz.Actor, action string, on Target, do func(*held) error) error {
	h := held{entry: audit.Entry{Action: action, OrderNo: on.OrderNo, CaseID: on.CaseID}}
	if err := audit.Require(ctx, d.DB, by, authz.Repair, h.entry); err != nil {
		return err
	}
	err := d.DB.InTx(ctx, func(tx *postgres.Tx) error {
		h.tx = tx
		if err := h.lock(ctx, on); err != nil {
			return err
		}
		if err := do(&h); err != nil || h.entry.Action == "" {
			return err
		}
		audit.Record(tx, by, h.entry)
		return nil
	})
	if fault.Is(err, fault.Conflict) {
		return audit.Refuse(ctx, d.DB, by, h.entry, fault.From(err))
	}
	return err
}

func (h *held) lock(ctx context.Context, on Target) (err error) {
	var orderID int64
	if on.OrderNo != "" {
		if h.order, err = orderdb.ByNo(ctx, h.tx, on.OrderNo); err != nil {
			return err
		}
		orderID = h.order.ID
	} else {
		if h.inCase, err = cases.Read(ctx, h.tx, on.CaseID); err != nil {
			return err
		}
		orderID = h.inCase.OrderID
	}
	if orderID != 0 {
		chain, err := orderdb.Lock(ctx, h.tx, orderID)
		if err != nil {
			return err
		}
		h.order, h.entry.OrderNo, h.entry.UserID = chain.Order, chain.Order.No, chain.Order.UserID
	}
	if h.inCase != nil {
		h.inCase, err = cases.Hold(ctx, h.tx, on.CaseID)
	}
	return err
}

func written(field, text string) (string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	return text, fault.Text(field, text, MaxText)
}

func required(field, text string) (string, error) {
	text, err := written(field, text)
	if text == "" {
		return "", fault.Field(field, "required")
	}
	return text, err
}

// AddNote adds a note to an order's or a case's history, where it stays.
func (d Desk) AddNote(ctx context.Context, by authz.Actor, on Target, text string) error {
	return d.work(ctx, by, audit.AddNote, on, func(h *held) error { return h.note(ctx, by, text) })
}

func (h *held) note(ctx context.Context, by authz.Actor, text string) (err error) {
	if h.entry.Reason, err = required("note", text); err != nil {
		return err
	}
	h.entry.Reason = h.order.Scrub(h.entry.Reason)
	event := order.Event{Kind: order.NoteAdded, Source: order.FromStaff, Actor: by.Email, CaseID: h.entry.CaseID, Detail: order.Detail{Text: h.entry.Reason}}
	var orderID int64
	if h.order != nil {
		orderID = h.order.ID
	}
	// The same words from the same person within a minute are a second click.
	err = h.tx.Read(ctx, new(int64), `SELECT to_json(max(id)) FROM (SELECT id FROM events WHERE (order_id = ? OR case_id = ?)
		AND kind = ? AND actor = ? AND at > ? AND detail->>'text' = ? OFFSET 0) e`, orderID, event.CaseID, event.Kind, by.Email, h.tx.Now.Add(-time.Minute), event.Detail.Text)
	if errors.Is(err, postgres.ErrNotFound) {
		orderdb.Append(h.tx, orderID, event)
		return nil
	}
	h.entry.Action = ""
	return err
}

// Open opens a case on an order by hand, with a note on why, and gives it to its opener.
func (d Desk) Open(ctx context.Context, by authz.Actor, orderNo, text string) error {
	return d.work(ctx, by, audit.OpenCase, Target{OrderNo: orderNo}, func(h *held) error {
		if err := h.note(ctx, by, text); err != nil || h.order.Case(order.CaseByHand) != nil {
			return err
		}
		h.entry.Action = audit.OpenCase
		cases.Open(h.tx, h.order, order.Case{Kind: order.CaseByHand, Amount: h.order.Sum(0)}, by.Email)
		return nil
	})
}

var errClosed = fault.New(fault.Conflict, "result.case_closed")

// Take makes by the owner of a case. seen is the owner that their page showed, so that two people who
// take a case at once do not both think that they have it.
func (d Desk) Take(ctx context.Context, by authz.Actor, id int64, seen string) error {
	return d.work(ctx, by, audit.AssignCase, Target{CaseID: id}, func(h *held) error {
		if owner := h.inCase.Owner; owner != seen && owner != by.Email {
			return fault.New(fault.Conflict, "case_taken", owner)
		}
		return h.assign(by, by.Email)
	})
}

// HandOver gives a case to a colleague who can work on it.
func (d Desk) HandOver(ctx context.Context, by authz.Actor, id int64, to string) error {
	return d.work(ctx, by, audit.AssignCase, Target{CaseID: id}, func(h *held) error {
		colleagues, err := staff.Able(ctx, h.tx, authz.Repair)
		if err == nil && !slices.Contains(colleagues, to) {
			return fault.Field("owner", "not_a_colleague")
		}
		return cmp.Or(err, h.assign(by, to))
	})
}

func (h *held) assign(by authz.Actor, owner string) error {
	switch {
	case h.inCase.Resolution != "":
		return errClosed
	case h.inCase.Owner == owner:
		h.entry.Action = ""
	default:
		h.entry.Before, h.entry.After = h.inCase.Owner, owner
		cases.Assign(h.tx, h.inCase, owner, by.Email)
	}
	return nil
}

// Close ends a case that holds no money, with a note on why.
func (d Desk) Close(ctx context.Context, by authz.Actor, id int64, text string) error {
	return d.work(ctx, by, audit.CloseCase, Target{CaseID: id}, func(h *held) (err error) {
		switch {
		case h.inCase.Resolution != "":
			return errClosed
		case h.inCase.HoldsMoney():
			return fault.New(fault.Conflict, "case_holds_money")
		}
		if h.entry.Reason, err = required("note", text); err == nil {
			h.entry.Reason = h.order.Scrub(h.entry.Reason)
			cases.Close(h.tx, h.order, *h.inCase, order.Finished, by.Email, h.entry.Reason)
		}
		return err
	})
}
