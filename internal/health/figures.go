// Package health answers "is it the provider, us or fulfillment?". It counts signals by the minute, so no page
// costs more as orders grow, and raises alerts on them.
package health

import (
	"context"
	"fmt"
	"time"

	"paydesk/internal/postgres"
)

// Counts are how often each signal was seen.
type Counts map[string]int64

// Figure is one chart: the count of a signal, or its share of others.
type Figure struct {
	Name, Signal string
	// Of is empty for a count.
	Of []string
}

// Figures are in the order of the page.
var Figures = []Figure{
	{"success", "paid", []string{"paid", "timed_out", "ended"}},
	{"still_paying", "lingering", []string{"aged"}},
	{"timeouts", "timed_out", nil},
	{"query_failures", "query_failed", nil},
	{"signature_failures", "rejected", nil},
	{"by_query", "by_query", nil},
	{"delivery_failures", "delivery_failed", nil},
}

// Value is a count or a percentage, and sample how many cases it rests on. A share with no sample has no value.
func (f Figure) Value(c Counts) (value, sample int64) {
	if f.Of == nil {
		return c[f.Signal], c[f.Signal]
	}
	for _, signal := range f.Of {
		sample += c[signal]
	}
	return (200*c[f.Signal] + sample) / max(1, 2*sample), sample
}

// Series is each provider's counts, in steps of equal length from Since.
type Series struct {
	Since time.Time
	Step  time.Duration
	Steps int
	by    map[string][]Counts
}

// Until is the end of the last step.
func (s Series) Until() time.Time { return s.Start(s.Steps) }

// Start is when a step begins.
func (s Series) Start(step int) time.Time { return s.Since.Add(time.Duration(step) * s.Step) }

// At gives a provider's counts in one step.
func (s Series) At(provider string, step int) Counts {
	if s.by[provider] == nil {
		return nil
	}
	return s.by[provider][step]
}

// Total gives a provider's counts in all steps.
func (s Series) Total(provider string) Counts {
	total := Counts{}
	for _, counts := range s.by[provider] {
		for signal, count := range counts {
			total[signal] += count
		}
	}
	return total
}

// readSeries reads the steps that end at until. They must be whole minutes, or whole hours.
func readSeries(ctx context.Context, db postgres.Reader, until time.Time, step time.Duration, steps int) (Series, error) {
	s, minutes := Series{Since: until.Add(-step * time.Duration(steps)), Step: step, Steps: steps, by: map[string][]Counts{}}, 1
	if step >= time.Hour {
		minutes = 60
	}
	var rows []struct {
		Provider, Signal string
		Step             int
		Count            int64
	}
	err := db.Read(ctx, &rows, `SELECT coalesce(json_agg(t), '[]') FROM (SELECT provider, signal, floor(date_part('epoch', since - ?1) / ?3) AS step, sum(count) AS count
		FROM tallies WHERE minutes = ?0 AND since >= ?1 AND since < ?2 AND provider <> '' GROUP BY 1, 2, 3) t`, minutes, s.Since, until, step.Seconds())
	if err != nil {
		return s, fmt.Errorf("read the tallies: %w", err)
	}
	for _, row := range rows {
		if s.by[row.Provider] == nil {
			s.by[row.Provider] = make([]Counts, steps)
		}
		counts := &s.by[row.Provider][row.Step]
		if *counts == nil {
			*counts = Counts{}
		}
		(*counts)[row.Signal] = row.Count
	}
	return s, nil
}
