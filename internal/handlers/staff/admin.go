package staff

import (
	"paydesk/internal/apikey"
	"paydesk/internal/staff"
)

type adminView struct {
	*visit
	Members []staff.Member
	Keys    []apikey.Key
}

func (c *Console) revokeKey(v *visit) error {
	return v.finish(apikey.Revoke(v.ctx(), c.DB, v.Me.Actor, v.id(), ""), "/admin", c.admin)
}

func (c *Console) admin(v *visit) (err error) {
	view := adminView{visit: v}
	if view.Members, err = c.Directory.List(v.ctx(), v.Me.Actor); err != nil {
		return err
	}
	if view.Keys, err = apikey.List(v.ctx(), c.DB, v.Me.Actor); err != nil {
		return err
	}
	return v.render("admin", view)
}
