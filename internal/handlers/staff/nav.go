package staff

import (
	"html/template"
	"slices"
	"strconv"
	"strings"

	"paydesk/internal/authz"
	"paydesk/internal/handlers/web"
)

// Link is an entry of the navigation.
type Link struct {
	Path, Label string
	Current     bool
}

var readers = []authz.Permission{authz.ReadOrders}

var sections = []struct {
	path, label string
	// Any one of these will do.
	needs []authz.Permission
}{
	{"/admin", "nav.admin", []authz.Permission{authz.Administer}},
	{"/health", "nav.health", []authz.Permission{authz.ReadHealth}},
	{"/orders", "nav.orders", readers},
	{"/cases", "nav.cases", readers},
	{"/approvals", "nav.approvals", []authz.Permission{authz.ReadOrders, authz.ReadChanges}},
	{"/incidents", "nav.incidents", readers},
	{"/reconciliation", "nav.reconciliation", []authz.Permission{authz.ReadHealth}},
	{"/inbox", "nav.inbox", readers},
	{"/audit", "nav.audit", []authz.Permission{authz.ReadAudit}},
}

// Nav lists the sections that the reader may open.
func (v *visit) Nav() template.HTML {
	var m web.Markup
	for _, s := range sections {
		if !slices.ContainsFunc(s.needs, v.Me.Can) {
			continue
		}
		if m.Add(`<a href="/{}"`, s.path[1:]); strings.HasPrefix(v.r.URL.Path, s.path) {
			m.Add(` aria-current="page"`)
		}
		if m.Add(`>{}`, v.L.T(s.label)); s.path == "/approvals" && v.Me.Can(authz.Approve) && v.Me.Waiting > 0 {
			m.Add(` <span class="badge warn">{}</span>`, strconv.Itoa(v.Me.Waiting))
		}
		m.Add(`</a>`)
	}
	return m.HTML()
}

// MaySearch reports whether the search box is of any use to the reader.
func (v *visit) MaySearch() bool { return v.Me.Can(authz.ReadOrders) }

// MayOperate and MayReadHealth say which of the lead's pages to offer.
func (v *visit) MayOperate() bool    { return v.Me.Can(authz.Operate) }
func (v *visit) MayReadHealth() bool { return v.Me.Can(authz.ReadHealth) }

// tabs are links to a section's pages, given as pairs of path and message.
func (v *visit) tabs(pairs ...string) (links []Link) {
	for pair := range slices.Chunk(pairs, 2) {
		links = append(links, Link{Path: pair[0], Label: v.L.T(pair[1]), Current: v.r.URL.Path == pair[0]})
	}
	return links
}
