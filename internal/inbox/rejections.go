// Package inbox answers "did the provider call us?". Verified notices are events; it keeps the rest.
package inbox

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"golang.org/x/time/rate"

	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// Anyone can post to a callback, so what unverified traffic may cost is fixed: this many writes a second
// in one process, and this many rows for all that names no payment of ours.
const (
	writesPerSecond = 50
	StrangerRows    = 500
)

// Rejection stands for all the unverified notices that named one payment and failed the same way.
type Rejection struct {
	Provider  string    `json:"provider"`
	PaymentNo string    `json:"payment_no"`
	Reason    string    `json:"reason"`
	Digest    string    `json:"digest"`
	Copies    int       `json:"copies"`
	At        time.Time `json:"at"`
}

// Recorder keeps rejections.
type Recorder struct {
	db    *postgres.DB
	limit *rate.Limiter
}

// NewRecorder makes a recorder.
func NewRecorder(db *postgres.DB) *Recorder {
	return &Recorder{db: db, limit: rate.NewLimiter(writesPerSecond, 4*writesPerSecond)}
}

// Record counts a rejected notice, unless they are arriving too fast.
func (r *Recorder) Record(ctx context.Context, from string, why provider.Rejection) error {
	if !r.limit.Allow() {
		return nil
	}
	claim := from + " " + why.Reason + " " + why.PaymentNo
	_, err := r.db.ExecContext(ctx, `INSERT INTO rejection_counts AS c SELECT date_trunc('minute', CAST(?6 AS timestamptz)), ?2, order_id, 1 FROM payments WHERE payment_no = ?3
		ON CONFLICT (minute, provider, order_id) DO UPDATE SET copies = c.copies + 1;
		INSERT INTO rejections AS r (slot, order_id, provider, payment_no, reason, digest, copies, at)
		SELECT CASE WHEN order_id IS NULL THEN ?0 ELSE ?1 END, order_id, ?2, ?3, ?4, ?5, 1, ?6
		FROM (SELECT (SELECT order_id FROM payments WHERE payment_no = ?3) AS order_id) ours
		ON CONFLICT (slot) DO UPDATE SET provider = ?2, payment_no = ?3, reason = ?4, digest = ?5, at = ?6,
			copies = CASE WHEN (r.payment_no, r.reason) = (?3, ?4) THEN r.copies + 1 ELSE 1 END`,
		fmt.Sprint(crc32.ChecksumIEEE([]byte(claim))%StrangerRows), claim, from, why.PaymentNo, why.Reason, postgres.Excerpt(why.Digest, 1000), r.db.Now())
	if err != nil {
		return fmt.Errorf("record a rejected notice: %w", err)
	}
	return nil
}
