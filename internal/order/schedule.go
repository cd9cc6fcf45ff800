package order

import (
	"hash/crc32"
	"strconv"
	"time"
)

// NotFoundMargin is how long after the provider-side expiry "not found" becomes final. It covers clock skew.
const NotFoundMargin = 30 * time.Second

// OverdueAfter is the number of unknown answers in a row that calls for a person.
const OverdueAfter = 10

// queryGaps stay under 30 s for the first minutes, when most buyers pay. After as many unknown answers
// in a row as there are gaps, the timer gives up and leaves the payment to its case.
var queryGaps = []time.Duration{
	2 * time.Second, 5 * time.Second, 10 * time.Second, 12 * time.Second, 14 * time.Second, 16 * time.Second,
	18 * time.Second, 20 * time.Second, 22 * time.Second, 24 * time.Second, 25 * time.Second, 45 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 5 * time.Minute, 10 * time.Minute, 20 * time.Minute,
	30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour, 8 * time.Hour, 12 * time.Hour,
}

const slowestWatch = 30 * time.Minute

// NextQuery is when to ask about the payment again. It is zero once the limit is reached.
func NextQuery(o *Order, p *Payment, now time.Time) time.Time {
	if p.Unknowns >= len(queryGaps) {
		return time.Time{}
	}
	if deadline := p.ExpiresAt.Add(NotFoundMargin); p.Mute() && now.Before(deadline) {
		return deadline
	}
	gap := min(queryGaps[min(p.Queries, len(queryGaps)-1)], slowestWatch)
	if p.Unknowns > 0 {
		gap = queryGaps[p.Unknowns]
	}
	if gap > 10*time.Second {
		gap = jitter(gap, p.No, p.Queries)
	}
	next := now.Add(gap)
	for _, deadline := range []time.Time{o.ExpiresAt, p.ExpiresAt.Add(NotFoundMargin)} {
		if now.Before(deadline) && next.After(deadline) {
			next = deadline
		}
	}
	return next
}

// AfterOutage is when to come back to work that could not go on just now, and was not counted.
func AfterOutage(key string, now time.Time) time.Time { return now.Add(jitter(30*time.Second, key, 0)) }

// retryGaps are the waits after each failed attempt to reach the merchant or a mail server: eleven attempts in about three days.
var retryGaps = []time.Duration{
	5 * time.Second, 15 * time.Second, 40 * time.Second, 5 * time.Minute, 30 * time.Minute,
	2 * time.Hour, 5 * time.Hour, 12 * time.Hour, 24 * time.Hour, 24 * time.Hour,
}

// NextAttempt is when to send something again after so many attempts. It is zero after the last.
func NextAttempt(key string, attempts int, now time.Time) time.Time {
	if attempts > len(retryGaps) {
		return time.Time{}
	}
	return now.Add(jitter(retryGaps[attempts-1], key, attempts))
}

// jitter moves a gap by up to a tenth, the same way for the same key and attempt, so that work which
// failed together does not return together.
func jitter(gap time.Duration, key string, attempt int) time.Duration {
	perMille := time.Duration(crc32.ChecksumIEEE([]byte(key+strconv.Itoa(attempt)))%201) - 100
	return gap + gap/1000*perMille
}
