package staff

import (
	"slices"

	"paydesk/internal/handlers/web"
	"paydesk/internal/staff"
)

// Here is this list with its filters, as a view would save it.
func (v *visit) Here() string {
	if here := web.With(v.r, "before", ""); here[0] == '?' {
		return v.r.URL.Path + here
	}
	return v.r.URL.Path
}

// SavedAs is the reader's name for this list with its filters, or empty.
func (v *visit) SavedAs() string {
	if len(v.Me.Views) == 0 {
		return ""
	}
	here := v.Here()
	if i := slices.IndexFunc(v.Me.Views, func(view staff.View) bool { return view.Path == here }); i >= 0 {
		return v.Me.Views[i].Name
	}
	return ""
}

func (c *Console) saveView(v *visit) error {
	view := staff.View{Name: v.r.PostFormValue("name"), Path: v.r.PostFormValue("path")}
	if err := c.Directory.SaveView(v.ctx(), v.Me.Actor, view); err != nil {
		return err
	}
	return v.redirect(view.Path)
}

func (c *Console) deleteView(v *visit) error {
	if err := c.Directory.DeleteView(v.ctx(), v.Me.Actor, v.Typed("name")); err != nil {
		return err
	}
	return v.redirect(localPath(v.Typed("path")))
}
