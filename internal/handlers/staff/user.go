package staff

import (
	"cmp"
	"slices"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/handlers/web"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
	"paydesk/internal/timeline"
)

type userView struct {
	*visit
	search.User
	Lines []search.Row
	Show  string
	// Chart has no bars, and Models is empty, for a user with no recent use.
	Chart   chart
	Models  []search.Use
	Replies []timeline.Reply
}

func (c *Console) user(v *visit) error {
	view, now := userView{visit: v, Show: web.Filters(v.r)("show")}, v.L.Now.In(c.Zone)
	var err error
	if view.User, err = search.ReadUser(v.ctx(), c.DB, v.Me.Actor, web.Path(v.r, "user_id"), search.Statement{Show: view.Show, Before: v.cursor()}, now); err != nil {
		return err
	}
	if view.Lines = view.Orders.Rows; len(view.Use) > 0 {
		view.Chart, view.Models = drawUse(v.L, view.Use, now), sumBy(view.Use, func(u search.Use) string { return u.Model })
		view.Replies = timeline.UseReplies(v.L, view.Models, view.Credits)
	}
	return v.render("user", view)
}

// sumBy adds up the use that has the same key, the largest first.
func sumBy(use []search.Use, key func(search.Use) string) (sums []search.Use) {
	at := map[string]int{}
	for _, u := range use {
		if i, seen := at[key(u)]; seen {
			sum := &sums[i]
			sum.Credits, sum.Calls, sum.LastEntry = sum.Credits+u.Credits, sum.Calls+u.Calls, max(sum.LastEntry, u.LastEntry)
		} else {
			at[key(u)], sums = len(sums), append(sums, u)
		}
	}
	slices.SortStableFunc(sums, func(a, b search.Use) int { return cmp.Compare(b.Credits, a.Credits) })
	return sums
}

// drawUse has a bar for each day, which leads to that day in the statement.
func drawUse(l i18n.Locale, use []search.Use, now time.Time) chart {
	days, first := sumBy(use, func(u search.Use) string { return u.Day }), now.AddDate(0, 0, 1-search.UseDays)
	bars, total := make([]bar, search.UseDays), int64(0)
	for step := range bars {
		day := first.AddDate(0, 0, step).Format(time.DateOnly)
		if i := slices.IndexFunc(days, func(u search.Use) bool { return u.Day == day }); i >= 0 {
			u := days[i]
			total += u.Credits
			bars[step] = bar{u.Credits, day + " · " + l.T("grant.credits", u.Credits), "?before=" + postgres.Cursor{At: now, ID: u.LastEntry + 1}.String() + "#statement"}
		}
	}
	return chart{Total: l.T("grant.credits", total), Peak: l.Number(days[0].Credits), From: first.Format("01-02"), To: now.Format("01-02"), Bars: drawBars(bars, max(1, days[0].Credits))}
}

type callView struct {
	*visit
	search.Call
	MayRequest bool
	Replies    []timeline.Reply
}

func (c *Console) call(v *visit) error {
	call, err := search.ReadCall(v.ctx(), c.DB, v.Me.Actor, postgres.Excerpt(v.r.URL.Query().Get("request_id"), 1000))
	if err != nil {
		return err
	}
	return v.render("usage", callView{visit: v, Call: call, MayRequest: v.Me.Can(authz.Request), Replies: timeline.CallReplies(v.L, call.Call)})
}
