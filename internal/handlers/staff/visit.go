package staff

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// visit is one request. Every view embeds it, so its exported names are what the layout may use.
type visit struct {
	L i18n.Locale
	// Me is zero if nobody is logged in.
	Me staff.Session
	// Search is the text of the search box.
	Search string
	// Problem is what was wrong with the form or filter on this page.
	Problem *fault.Error

	// session is Me, or a login that has a step still to take.
	session  staff.Session
	proofErr error
	console  *Console
	w        http.ResponseWriter
	r        *http.Request
	status   int
}

func (v *visit) withSession() *visit {
	v.session = v.console.sessions.Current(v.ctx())
	if v.session.Address = web.Address(v.r); v.console.Directory.Next(v.session) == staff.Complete {
		v.Me = v.session
	}
	v.L.Zone = v.console.zone(v.Me.TimeZone)
	return v
}

func (v *visit) ctx() context.Context { return v.r.Context() }

func (v *visit) cursor() postgres.Cursor { return postgres.ParseCursor(v.r.URL.Query().Get("before")) }

// number reads an id; anything else is 0, which names no record.
func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// id is the route's request or case.
func (v *visit) id() int64 { return number(web.Path(v.r, "id")) }

// finish ends a form: on to location if it worked, or back to its page, with what was typed, if it was refused.
func (v *visit) finish(err error, location string, page handler) error {
	if err == nil {
		return v.redirect(location)
	}
	if err := v.show(err, fault.Invalid, fault.Conflict, fault.Throttled); err != nil {
		return err
	}
	return page(v)
}

func (v *visit) redirect(location string) error {
	web.SeeOther(v.w, location)
	return nil
}

func (v *visit) render(page string, view any) error {
	return pages.Render(v.w, max(v.status, http.StatusOK), v.L.Language, page, view)
}

// show keeps an error of these kinds for the page to display beside what was typed, and returns any other.
func (v *visit) show(err error, kinds ...fault.Kind) error {
	if why := fault.From(err); why != nil && why.Field == "proof" && v.proofErr != nil {
		err = v.proofErr
	}
	for _, kind := range kinds {
		if fault.Is(err, kind) {
			v.Problem, v.status = web.Explain(v.w, v.r, err)
			return nil
		}
	}
	return err
}

type errorView struct {
	*visit
	Status    int
	RequestID string
}

func (v *visit) fail(err error) {
	v.Problem, v.status = web.Explain(v.w, v.r, err)
	if v.Me.Disabled {
		v.Me = staff.Session{}
		_ = v.console.sessions.Destroy(v.ctx()) // If this fails, they are still refused everything.
	}
	if err := v.render("error", errorView{visit: v, Status: v.status, RequestID: v.w.Header().Get(web.RequestIDHeader)}); err != nil {
		http.Error(v.w, v.Problem.In(v.L.Language), v.status)
	}
}

// Again is the page to come back to after a detour. Of a form that was sent, that is the page before it.
func (v *visit) Again() string {
	if before, err := url.Parse(v.r.Referer()); v.r.Method == http.MethodPost && err == nil {
		return before.RequestURI()
	}
	return v.r.URL.RequestURI()
}

// HasSSO reports whether there is single sign-on.
func (v *visit) HasSSO() bool { return v.console.SSO != nil }

// With is this page's address with one parameter changed.
func (v *visit) With(name, value string) string { return web.With(v.r, name, value) }

// Filtered is this list's first page with one filter changed.
func (v *visit) Filtered(name, value string) string { return web.With(v.r, name, value, "before") }

// Has reports whether the page's address has a parameter.
func (v *visit) Has(name string) bool { return v.r.URL.Query().Has(name) }

// Typed is what the reader sent in a field, to put back in it.
func (v *visit) Typed(field string) string {
	text := v.r.PostFormValue(field)
	return postgres.Excerpt(text, len(text))
}

// ProblemText is the problem in the reader's language, after the name of its field.
func (v *visit) ProblemText() string {
	if label := "field." + v.Problem.Field; v.L.Has(label) && v.Problem.Key != "wrong_code" {
		return v.L.T("form.problem", v.L.T(label), v.Problem.In(v.L.Language))
	}
	return v.Problem.In(v.L.Language)
}

// Wrong is the problem with one field, or empty.
func (v *visit) Wrong(field string) string {
	if v.Problem == nil || v.Problem.Field != field {
		return ""
	}
	return v.Problem.In(v.L.Language)
}

// pager is the foot of a list.
type pager struct {
	*visit
	Next string
}

// Pager makes the foot of a list whose next page starts at next.
func (v *visit) Pager(next string) any { return pager{v, next} }
