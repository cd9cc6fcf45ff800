package staff

import (
	"html/template"
	"image/png"
	"strings"

	"github.com/pquerna/otp"

	"paydesk/internal/audit"
	"paydesk/internal/fault"
)

type preferencesView struct {
	*visit
	Zone        string
	Suggestions []string
	CodesLeft   int
}

func (c *Console) preferences(v *visit) (err error) {
	view := preferencesView{visit: v, Zone: v.L.Zone.String(), Suggestions: []string{
		"Asia/Shanghai", "Asia/Hong_Kong", "Asia/Singapore", "Asia/Tokyo", "Europe/London", "Europe/Stockholm",
		"America/New_York", "America/Los_Angeles", "UTC",
	}}
	if v.Wrong("time_zone") != "" {
		view.Zone = v.Typed("time_zone")
	}
	if view.CodesLeft, err = c.Directory.RecoveryCodesLeft(v.ctx(), v.Me.Actor); err != nil {
		return err
	}
	return v.render("preferences", view)
}

func (c *Console) savePreferences(v *visit) error {
	return v.finish(c.Directory.SetTimeZone(v.ctx(), v.Me.Actor, strings.TrimSpace(v.Typed("time_zone"))), "/", c.preferences)
}

func (c *Console) changePassword(v *visit) error {
	err := c.Directory.ChangePassword(v.ctx(), &v.Me, v.r.PostFormValue("password"))
	if err == nil {
		err = c.sessions.Begin(v.ctx(), v.Me)
	}
	return v.finish(err, "/preferences?saved", c.preferences)
}

func (c *Console) startEnrolment(v *visit) error {
	return v.finish(audit.Fresh(v.Me.Actor), "/login/enrol?next=/preferences", c.preferences)
}

type enrolView struct {
	*visit
	Key *otp.Key
	// Codes are the recovery codes, once it is done.
	Codes []string
}

// OTPLink opens an authenticator on the same device. The library has escaped its parts.
func (e enrolView) OTPLink() template.URL { return template.URL(e.Key.URL()) }

func (c *Console) enrolForm(v *visit) error {
	key, err := c.Directory.Enrolment(v.ctx(), v.session)
	if fault.Is(err, fault.Invalid) {
		return v.redirect("/preferences") // Which checks who they are first.
	}
	if err != nil {
		return err
	}
	return v.render("enrol", enrolView{visit: v, Key: key})
}

func (c *Console) qrCode(v *visit) error {
	key, err := c.Directory.Enrolment(v.ctx(), v.session)
	if err != nil {
		return err
	}
	picture, err := key.Image(400, 400)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "image/png")
	return png.Encode(v.w, picture)
}

func (c *Console) enrol(v *visit) error {
	if v.Me.HasFactor && v.Typed("replace") == "" {
		return c.enrolForm(v) // The page of recovery codes was reloaded.
	}
	s, codes, err := c.Directory.Enrol(v.ctx(), v.session, v.r.PostFormValue("code"))
	if err != nil {
		return v.finish(err, "", c.enrolForm)
	}
	if err := c.begin(v, s); err != nil {
		return err
	}
	return v.render("enrol", enrolView{visit: v, Codes: codes})
}
