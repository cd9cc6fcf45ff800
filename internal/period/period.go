// Package period is a run of whole days in one time zone, so that lists, filters and exports agree on the day.
package period

import (
	"cmp"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
)

// Period runs from Start up to, but not including, End. A zero time leaves that side open.
type Period struct{ Start, End time.Time }

// Parse reads a first and a last day, both included. Either may be empty.
func Parse(from, to string, zone *time.Location) (Period, error) {
	start, startErr := midnight("from", from, 0, zone)
	end, endErr := midnight("to", to, 1, zone)
	if err := cmp.Or(startErr, endErr); err != nil {
		return Period{}, err
	}
	if !end.IsZero() && !start.Before(end) {
		return Period{}, fault.Field("to", "period")
	}
	return Period{Start: start, End: end}, nil
}

func midnight(field, text string, daysLater int, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	day, err := time.Parse(time.DateOnly, text)
	if err != nil || day.Year() < 1970 {
		return time.Time{}, fault.Field(field, "date")
	}
	return time.Date(day.Year(), day.Month(), day.Day()+daysLater, 0, 0, 0, 0, zone), nil
}

// Restrict keeps the rows whose column falls in the period.
func (p Period) Restrict(query *bun.SelectQuery, column bun.Safe) {
	if !p.Start.IsZero() {
		query.Where("? >= ?", column, p.Start)
	}
	if !p.End.IsZero() {
		query.Where("? < ?", column, p.End)
	}
}

// MomentLayout is how a browser sends a time.
const MomentLayout = "2006-01-02T15:04"

// Moment reads a time, which is in the zone unless it names its own. Nothing gives the zero time.
func Moment(field, text string, zone *time.Location) (time.Time, error) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range []string{MomentLayout, MomentLayout + ":05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, zone); text == "" || (err == nil && t.Year() >= 2000 && t.Year() < 3000) {
			return t, nil
		}
	}
	return time.Time{}, fault.Field(field, "moment")
}
