// Package queue names the background jobs and inserts them into River.
//
// A job is only a prompt. What is due, and how often it was tried, is in our own tables, so a job
// that is lost is queued again by the sweeper, and one that is repeated changes nothing twice.
package queue

import (
	"context"
	"time"

	"github.com/riverqueue/river"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// The queues. Each has its own workers, so slow providers or a slow receiver hold up only their own kind of work.
const (
	Providers = "providers"
	Webhooks  = "fulfillment"
	Local     = "local"
	Runs      = "runs"
)

// Channel is a way to send a message, and names its queue.
type Channel string

// The channels.
const (
	Events Channel = "webhook"
	Mail   Channel = "mail"
)

// Lease is how long work that was handed out may stay undone before the sweeper hands it out again.
const Lease = time.Minute

// Advance runs an order's due queries, or its expiry.
type Advance struct {
	OrderID int64 `json:"order_id"`
}

// Deliver makes the next attempt at a delivery, if it has still had only Attempts.
type Deliver struct {
	OrderID  int64              `json:"order_id"`
	Delivery order.DeliveryKind `json:"kind"`
	Attempts int                `json:"attempts"`
}

// Request runs an approved request, or expires a pending one.
type Request struct {
	ID int64 `json:"id"`
}

// Message makes the next attempt at a webhook event or an e-mail, if it has still had only Attempts.
type Message struct {
	ID       int64   `json:"id"`
	Channel  Channel `json:"channel"`
	Attempts int     `json:"attempts"`
}

// Run works on a bulk run for a while.
type Run struct {
	ID int64 `json:"id"`
}

// Difference checks one of a bill's differences, if it has still had only Attempts.
type Difference struct {
	ID       int64 `json:"id"`
	Attempts int   `json:"attempts"`
}

// Subscription asks the provider where a subscription stands.
type Subscription struct {
	No string `json:"subscription_no"`
}

// Kind implements river.JobArgs.
func (Subscription) Kind() string { return "subscription" }

// Queue implements Job.
func (Subscription) Queue() string { return Providers }

// Kind implements river.JobArgs.
func (Run) Kind() string { return "run" }

// Queue implements Job.
func (Run) Queue() string { return Runs }

// Kind implements river.JobArgs.
func (Difference) Kind() string { return "difference" }

// Queue implements Job.
func (Difference) Queue() string { return Providers }

// Kind implements river.JobArgs.
func (Message) Kind() string { return "message" }

// Queue implements Job.
func (m Message) Queue() string { return string(m.Channel) }

// Kind implements river.JobArgs.
func (Advance) Kind() string { return "advance" }

// Kind implements river.JobArgs.
func (Deliver) Kind() string { return "deliver" }

// Kind implements river.JobArgs.
func (Request) Kind() string { return "request" }

// Queue implements Job.
func (Advance) Queue() string { return Providers }

// Queue implements Job.
func (Request) Queue() string { return Providers }

// Queue implements Job.
func (d Deliver) Queue() string {
	switch d.Delivery {
	case order.Webhook:
		return Webhooks
	case order.Resource:
		return Providers
	}
	return Local
}

// Job is any of the above.
type Job interface {
	river.JobArgs
	Queue() string
}

// Add inserts jobs in the transaction that needs them.
func Add(tx *postgres.Tx, jobs ...Job) { add(tx, 1, jobs) }

// AddBehind is Add for timed work, which lets the jobs that a buyer has just caused go first.
func AddBehind(tx *postgres.Tx, jobs ...Job) { add(tx, 2, jobs) }

// River's own insert would cost a round trip and a plan for each job.
func add(tx *postgres.Tx, priority int, jobs []Job) {
	for _, job := range jobs {
		tx.Write("CALL add_job(?, ?, ?, ?)", job.Kind(), job.Queue(), priority, postgres.JSON(job))
	}
}

// Claim runs a statement that leases due rows and returns the fields of a job for each.
// In it ?0 is now, ?1 the end of the lease, ?2 the most rows to take, and more follows from ?3.
func Claim[J Job](ctx context.Context, tx *postgres.Tx, limit int, statement string, more ...any) ([]Job, error) {
	var claimed []J
	err := tx.Read(ctx, &claimed, "WITH due AS ("+statement+") SELECT coalesce(json_agg(due), '[]') FROM due",
		append([]any{tx.Now, tx.Now.Add(Lease), limit}, more...)...)
	jobs := make([]Job, len(claimed))
	for i, job := range claimed {
		jobs[i] = job
	}
	return jobs, err
}
