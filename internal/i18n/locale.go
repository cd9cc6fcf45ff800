package i18n

import (
	"strconv"
	"time"
)

// Locale is how one reader sees words and times, at one moment.
type Locale struct {
	*Language
	Zone *time.Location
	Now  time.Time
}

// Time is an exact time, for where the zone is named nearby. The zero time is empty.
func (l Locale) Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(l.Zone).Format(time.DateTime)
}

// Day is a date alone.
func (l Locale) Day(t time.Time) string { return t.In(l.Zone).Format(time.DateOnly) }

// Moment is an exact time with its offset, for a sentence.
func (l Locale) Moment(t time.Time) string { return l.Time(t) + " " + l.offset(t) }

// ZoneName names the zone: "Asia/Shanghai (UTC+8)".
func (l Locale) ZoneName() string {
	if name := l.Zone.String(); name != "UTC" {
		return name + " (" + l.offset(l.Now) + ")"
	}
	return "UTC"
}

func (l Locale) offset(t time.Time) string {
	_, seconds := t.In(l.Zone).Zone()
	switch {
	case seconds == 0:
		return "UTC"
	case seconds%3600 != 0:
		return t.In(l.Zone).Format("UTC-07:00")
	case seconds > 0:
		return "UTC+" + strconv.Itoa(seconds/3600)
	}
	return "UTC" + strconv.Itoa(seconds/3600)
}

// Ago is a rough age.
func (l Locale) Ago(t time.Time) string {
	switch age := l.Now.Sub(t); {
	case age < time.Minute:
		return l.T("time.now")
	case age < time.Hour:
		return strconv.Itoa(int(age.Minutes())) + l.T("time.minutes_ago")
	case age < 48*time.Hour:
		return strconv.Itoa(int(age.Hours())) + l.T("time.hours_ago")
	default:
		return strconv.Itoa(int(age.Hours()/24)) + l.T("time.days_ago")
	}
}
