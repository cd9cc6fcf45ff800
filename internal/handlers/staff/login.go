package staff

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/sso"
	"paydesk/internal/staff"
)

const (
	deviceCookie = "paydesk_device"
	ssoCookie    = "paydesk_sso"
)

func (v *visit) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: value, Path: "/login", MaxAge: int(lifetime.Seconds()), HttpOnly: true, Secure: v.console.Secure, SameSite: http.SameSiteLaxMode,
	})
}

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// localPath keeps a login link from sending its reader to another site.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}

// Onward is where the reader goes once they are in.
func (v *visit) Onward() string { return localPath(v.r.FormValue("next")) }

// stepPath is the page of the step that a login has come to. With no login, that is the first.
func (c *Console) stepPath(s staff.Session, next string) string {
	path := "/login"
	if step := c.Directory.Next(s); s.ID != 0 && !s.Disabled && step == staff.Complete {
		return next
	} else if s.ID != 0 && !s.Disabled {
		path += "/" + string(step)
	}
	if next == "/" {
		return path
	}
	return path + "?next=" + url.QueryEscape(next)
}

func (c *Console) toLogin(v *visit) error {
	next := "/"
	if v.r.Method == http.MethodGet {
		next = v.r.URL.RequestURI()
	}
	return v.redirect(c.stepPath(v.session, next))
}

// atStep serves a page only to a login that has come to one of the steps.
func (c *Console) atStep(h handler, steps ...staff.Step) handler {
	return func(v *visit) error {
		if v.session.ID == 0 || v.session.Disabled || !slices.Contains(steps, c.Directory.Next(v.session)) {
			return v.redirect(c.stepPath(v.session, v.Onward()))
		}
		return h(v)
	}
}

func (c *Console) begin(v *visit, s staff.Session) error {
	if c.Directory.Next(s) == staff.Complete {
		v.setCookie(deviceCookie, c.Directory.MarkDevice(s.Email), 365*24*time.Hour)
	}
	return c.sessions.Begin(v.ctx(), s)
}

// enter ends a step of a login: on to the next if it worked, or back to its form if it was refused.
func (c *Console) enter(v *visit, s staff.Session, err error, next string, form handler) error {
	if err == nil {
		if err := c.begin(v, s); err != nil {
			return err
		}
		return v.redirect(c.stepPath(s, next))
	}
	if err := v.show(err, fault.Unauthenticated, fault.Throttled, fault.Invalid); err != nil {
		return err
	}
	return form(v)
}

func (c *Console) loginForm(v *visit) error { return v.render("login", v) }

func (c *Console) login(v *visit) error {
	s, err := c.Directory.Login(v.ctx(), v.r.PostFormValue("email"), v.r.PostFormValue("password"), staff.Client{Address: web.Address(v.r), Device: v.cookie(deviceCookie)})
	return c.enter(v, s, err, v.Onward(), c.loginForm)
}

func (c *Console) codeForm(v *visit) error { return v.render("code", v) }

func (c *Console) giveCode(v *visit) error {
	s, err := c.Directory.LoginByCode(v.ctx(), v.session, v.r.PostFormValue("code"))
	return c.enter(v, s, err, v.Onward(), c.codeForm)
}

func (c *Console) beginSSO(v *visit) error {
	address, flow, err := c.SSO.Begin(v.ctx(), v.Onward())
	if err != nil {
		return err
	}
	v.setCookie(ssoCookie, flow, sso.Lifetime)
	return v.redirect(address)
}

func (c *Console) finishSSO(v *visit) error {
	var s staff.Session
	who, next, err := c.SSO.Finish(v.ctx(), v.cookie(ssoCookie), v.r.URL.Query())
	if v.setCookie(ssoCookie, "", -time.Second); err == nil {
		s, err = c.Directory.LoginBySSO(v.ctx(), who, web.Address(v.r))
	}
	return c.enter(v, s, err, localPath(next), c.loginForm)
}

type inviteView struct {
	*visit
	Member *staff.Member
}

func (c *Console) inviteForm(v *visit) (err error) {
	view := inviteView{visit: v}
	v.Me = staff.Session{} // The page is for whoever has the link, not for who is logged in.
	if view.Member, err = c.Directory.Invited(v.ctx(), web.Path(v.r, "token")); err != nil {
		return err
	}
	return v.render("invite", view)
}

func (c *Console) acceptInvite(v *visit) error {
	s, err := c.Directory.LoginByLink(v.ctx(), web.Path(v.r, "token"), v.r.PostFormValue("password"), web.Address(v.r))
	return c.enter(v, s, err, "/", c.inviteForm)
}

func (c *Console) logout(v *visit) error {
	if v.session.ID != 0 {
		if err := c.sessions.End(v.ctx(), v.session.Actor); err != nil {
			return err
		}
	}
	return v.redirect("/login")
}

func (c *Console) home(v *visit) error {
	switch {
	case v.Me.Can(authz.Administer):
		return v.redirect("/admin")
	case v.Me.Can(authz.ReadAudit):
		return v.redirect("/audit")
	case v.Me.Can(authz.Operate):
		return v.redirect("/health")
	}
	return v.redirect("/orders")
}
