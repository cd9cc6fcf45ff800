package staff

import (
	"html/template"
	"net/url"
	"strconv"
	"strings"

	"paydesk/internal/handlers/web"
	"paydesk/internal/markdown"
	"paydesk/internal/order"
	"paydesk/internal/search"
	"paydesk/internal/timeline"
)

// OrderRows is the body of the template order-table.
func (v *visit) OrderRows(rows []search.Row) template.HTML {
	var m web.Markup
	for _, r := range rows {
		m.Add(`<tr><td><a class="id" href="/orders/{}">{}</a><td class="end num"><b>{}</b> <small>{}</small><td>`, r.No, r.No, r.Grouped(), r.Currency)
		m.Join(v.Payment(r)).Add(`<td>`).Badge(v.L.Language, "delivery", string(order.LeastFinished(r.Deliveries)))
		m.Add(`<td class="clip minor">{}<td class="clip minor"><a class="quiet" href="/users/{}">{}</a><td class="end num muted minor">{}`,
			r.Name, url.PathEscape(r.UserID), r.UserID, v.L.Time(r.CreatedAt))
	}
	return m.HTML()
}

// Payment is an order's state, and its open case.
func (v *visit) Payment(r search.Row) template.HTML {
	m := new(web.Markup).Badge(v.L.Language, "state", string(r.State))
	if r.Case != "" && r.Case != order.CaseUndelivered { // The delivery's own badge says that.
		m.Add(" ").Badge(v.L.Language, "case", string(r.Case))
	}
	return m.HTML()
}

// PaymentRows is the body of the user page's table of payments.
func (v *visit) PaymentRows(rows []search.PaymentRow) template.HTML {
	var m web.Markup
	for _, p := range rows {
		m.Add(`<tr><td><a class="id" href="/orders/{}">{}</a><td class="end num"><b>{}</b> <small>{}</small><td>`, p.OrderNo, p.OrderNo, p.Grouped(), p.Currency)
		if m.Badge(v.L.Language, "payment", string(p.State)).Add(`<td class="end num">`); p.Returned != 0 {
			m.Add("{}", p.Refunded().Grouped())
		}
		m.Add(`<td>`).Copyable(v.L.Language, p.No).Add(`<td>`).Copyable(v.L.Language, p.TradeNo).Add(`<td class="end num muted">{}`, v.L.Time(p.PaidAt))
	}
	return m.HTML()
}

// LedgerRows is the body of a user's statement.
func (v *visit) LedgerRows(rows []search.LedgerRow) template.HTML {
	var m web.Markup
	for _, e := range rows {
		var credits, detail string
		what := v.L.T("field.credits")
		if e.Days != 0 {
			what, detail = v.L.T("user.membership"), v.L.T("user.days_until", e.Days, v.L.Time(e.MemberUntil))
		}
		if e.Code != "" {
			what += " · " + v.L.T("code_option."+e.Code)
		}
		if call := e.Call; call == nil {
			m.Add(`<tr><td>{} <small>{}</small><td><a class="id" href="/orders/{}">{}</a>`, v.L.T("ledger."+string(e.Kind)), what, e.OrderNo, e.OrderNo)
		} else {
			m.Add(`<tr><td class="clip">{} <small>{}</small><td class="clip"><a class="id" href="/{}">{}</a>`, v.L.T("ledger.usage"), call.Model, call.Path()[1:], call.RequestID)
		}
		if e.Credits != 0 {
			credits = v.L.Number(e.Credits)
		}
		if e.Credits > 0 {
			credits = "+" + credits
		}
		m.Add(`<td class="end num"><b>{}</b><td class="end num">{}<td class="num">{}`, credits, v.L.Number(e.Balance), detail)
		if call := e.Call; call != nil && call.InputTokens+call.OutputTokens > 0 {
			m.Add(`<small>{}</small>`, v.L.T("usage.in_out", call.InputTokens, call.OutputTokens))
		}
		m.Add(`<td class="end num muted">{}`, v.L.Time(e.At))
	}
	return m.HTML()
}

// TimelineRows is the history of an order, a case or a subscription.
func (v *visit) TimelineRows(entries []timeline.Entry) (template.HTML, error) {
	m := new(web.Markup).Add(`<ol class="timeline">`)
	for _, e := range entries {
		if m.Add(`<li class="{}" id="{}"><div><h3>{} `, string(e.Tone), e.Anchor, e.Title); e.Repeats > 0 {
			m.Add(`<span class="badge">× {}</span> `, strconv.Itoa(e.Repeats))
		}
		m.Badge(v.L.Language, "state", string(e.State)).AddIf(` <a href="/{}">{}</a>`, strings.TrimPrefix(e.Link, "/"), e.LinkText)
		if e.Evidence == "" {
			m.Add(`</h3><p>{}</p>`, e.Who)
		} else {
			m.Add(`</h3><details><summary>{} · <u>{}</u></summary><pre>{}</pre></details>`, e.Who, v.L.T("timeline.evidence"), e.Evidence)
		}
		if m.AddIf(`<p>{}</p>`, e.Remark).AddIf(`<blockquote class="written">{}</blockquote>`, e.Quote); e.Markdown != "" {
			note, err := markdown.HTML(e.Markdown)
			if err != nil {
				return "", err
			}
			m.Add(`<blockquote class="prose">`).Join(note).Add(`</blockquote>`)
		}
		m.Add(`</div><time>{}<span>{}</span></time></li>`, e.Time, e.Ago)
	}
	return m.Add(`</ol>`).HTML(), nil
}
