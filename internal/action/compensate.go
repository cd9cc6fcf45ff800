package action

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/fulfillment"
	"paydesk/internal/i18n"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

const maxCompensation = 1_000_000_000

var compensate = &definition{
	name: "compensate", ask: authz.Request, needsReason: true,
	fields: func(s subject) []Field {
		fields := []Field{{Name: "credits"}}
		if len(s.Owed()) > 0 {
			fields = append(fields, Field{Name: "purpose", Options: []string{"extra", "in_place"}})
		}
		return fields
	},
	parse: func(s subject, in Input) (p Params, err error) {
		p.InPlace = in.Value("purpose") == "in_place"
		if p.InPlace && len(s.Owed()) == 0 {
			return p, fault.New(fault.Conflict, "result.nothing_owed")
		}
		p.Credits, err = wholeNumber("credits", in.Value("credits"), maxCompensation)
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) (effects []string) {
		if p.Credits == 0 {
			effects = append(effects, l.T("effect.balance", s.account.Credits, s.UserID))
		} else {
			effects = append(effects, l.T("effect.grant", p.Credits, s.UserID, s.account.Credits, s.account.Credits+p.Credits))
		}
		if s.compensated > 0 {
			effects = append(effects, l.T("effect.compensated_before", s.compensated))
		}
		if s.Received().Minor == 0 {
			effects = append(effects, l.T("effect.unpaid"))
		}
		for _, kind := range s.Owed() {
			key := "effect.still_owed"
			if p.InPlace {
				key = "effect.cancel_owed"
			}
			effects = append(effects, l.T(key, l.Entitlement(s.Grants, kind)))
		}
		return effects
	},
	restsOn: func(s subject) Facts {
		return Facts{
			Paid: s.State == order.Paid, Received: s.Received().Minor, Refunded: s.Refunded().Minor,
			Owed: fmt.Sprint(s.Owed()), Compensated: s.compensated,
		}
	},
	run: func(_ context.Context, _ *Service, _ *order.Order, r *Request) (commit, error) {
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			o := chain.Order
			if r.Params.InPlace {
				if err := fulfillment.Idle(o, tx.Now); err != nil {
					return result{}, err
				}
				fulfillment.Cancel(tx, o, r.Requester)
			}
			ledger.Book(tx, ledger.Entry{
				Key: fmt.Sprintf("request_%d", r.ID), UserID: o.UserID, OrderID: o.ID, Kind: ledger.Compensation, Credits: r.Params.Credits,
			})
			orderdb.Append(tx, o.ID, order.Event{
				Kind: order.Compensated, Source: order.FromSystem, Detail: order.Detail{Credits: r.Params.Credits, RequestID: r.ID},
			})
			return result{key: "granted"}, nil
		}, nil
	},
}

var groupedDigits = regexp.MustCompile(`^\d{1,3}(,\d{3})+$`)

// wholeNumber reads a count as people type it: with full-width digits, or commas between thousands.
func wholeNumber(field, text string, most int64) (int64, error) {
	text = strings.TrimSpace(norm.NFKC.String(text))
	if groupedDigits.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	if err := fault.Range(field, n, 1, most); err != nil {
		return 0, err
	}
	return n, nil
}
