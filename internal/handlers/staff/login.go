package staff

import (
	"net/url"
	"strings"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
)

type loginView struct {
	*visit
	Next string
}

func (c *Console) loginForm(v *visit) error {
	return v.render("login", loginView{visit: v, Next: localPath(v.r.FormValue("next"))})
}

func (c *Console) login(v *visit) error {
	actor, err := c.Directory.Login(v.ctx(), v.r.PostFormValue("email"), v.r.PostFormValue("password"), v.Me.Address)
	if err == nil {
		if err := c.sessions.Begin(v.ctx(), actor); err != nil {
			return err
		}
		return v.redirect(localPath(v.r.FormValue("next")))
	}
	if err := v.show(err, fault.Unauthenticated, fault.Throttled); err != nil {
		return err
	}
	return c.loginForm(v)
}

// localPath keeps a login link from sending its reader to another site.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}

func (c *Console) logout(v *visit) error {
	if err := c.sessions.End(v.ctx(), v.Me.Actor); err != nil {
		return err
	}
	return v.redirect("/login")
}

func (c *Console) home(v *visit) error {
	switch {
	case v.Me.Can(authz.Administer):
		return v.redirect("/admin")
	case v.Me.Can(authz.ReadAudit):
		return v.redirect("/audit")
	}
	return v.redirect("/orders")
}

type preferencesView struct {
	*visit
	Zone        string
	Suggestions []string
}

func (c *Console) preferences(v *visit) error {
	view := preferencesView{visit: v, Zone: v.L.Zone.String(), Suggestions: []string{
		"Asia/Shanghai", "Asia/Hong_Kong", "Asia/Singapore", "Asia/Tokyo", "Europe/London", "Europe/Stockholm",
		"America/New_York", "America/Los_Angeles", "UTC",
	}}
	if v.Problem != nil {
		view.Zone = v.Typed("time_zone")
	}
	return v.render("preferences", view)
}

func (c *Console) savePreferences(v *visit) error {
	return v.finish(c.Directory.SetTimeZone(v.ctx(), v.Me.Actor, strings.TrimSpace(v.Typed("time_zone"))), "/", c.preferences)
}
