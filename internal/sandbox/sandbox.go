// Package sandbox stands in for the providers, the merchant's receiver and a mail server, over real sockets, for
// the demo and tests. It shares no signing or parsing code with the adapters, since shared code would hide shared bugs.
package sandbox

import (
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"
)

// Provider is what every stand-in can be made to do to a payment, which is named by Paydesk's number.
type Provider interface {
	// Pay is the buyer paying in time, and PayLate a payment that gets through after it was closed.
	Pay(paymentNo string) error
	PayLate(paymentNo string) error
	// Abandon ends an unpaid payment from the provider's side.
	Abandon(paymentNo string) error
	// RefundInPortal is the merchant refunding by hand, past Paydesk. The amount has two decimals.
	RefundInPortal(paymentNo, amount string) error
	// Reprice changes what a payment charges, as a fault at the provider would.
	Reprice(paymentNo, amount string) error
	Books(paymentNo string) Books
	SetFaults(Faults)
	SetHook(Hook)
}

// Books are what a provider took for a payment, and gave back by each request's number, in minor units.
type Books struct {
	Paid    int64
	Refunds map[string]int64
}

// Held is what the provider took and did not give back.
func (b Books) Held() int64 {
	for _, amount := range b.Refunds {
		b.Paid -= amount
	}
	return b.Paid
}

// Faults are the switches for what goes wrong.
type Faults struct {
	// Drop loses every notice.
	Drop bool
	// Repeat sends each notice this many more times.
	Repeat int
	Delay  time.Duration
	// Reorder holds a notice back until the next one has gone.
	Reorder bool
	// Timeout leaves calls unanswered, and Busy answers them with a system error.
	Timeout, Busy bool
	// LoseRefundReply makes a refund and then hangs up. ShortOfFunds refuses refunds.
	LoseRefundReply, ShortOfFunds bool
	// LoseSaleReply sends a Swish request to the buyer, makes a subscription or verifies a proof, and then hangs up.
	LoseSaleReply bool
}

// Hook runs before a call is answered. If it gives a body, that is the answer, and the call has no effect.
type Hook func(method, paymentNo string) (body string)

// switches are what the stand-in providers share: faults, and the sending of notices through them.
type switches struct {
	now    func() time.Time
	client *http.Client
	// A notice has this type, and counts as received if the reply is 200 with this body.
	noticeType, acknowledgement string

	mutex   sync.Mutex
	faults  Faults
	held    []notice
	calls   map[string]int
	hook    Hook
	carrier func(send func() bool)
	journal io.Writer
}

func newSwitches(now func() time.Time, noticeType, acknowledgement string) *switches {
	return &switches{
		now: now, client: &http.Client{Timeout: 20 * time.Second}, noticeType: noticeType, acknowledgement: acknowledgement,
		calls: map[string]int{}, journal: io.Discard,
	}
}

func replay[T any](journal io.ReadWriter, keep func(*T)) io.Writer {
	for decoder := json.NewDecoder(journal); ; {
		var record T
		if decoder.Decode(&record) != nil {
			return journal
		}
		keep(&record)
	}
}

// SetFaults sets the switches. Turning Reorder off lets a held notice go.
func (s *switches) SetFaults(faults Faults) {
	s.mutex.Lock()
	s.faults = faults
	s.mutex.Unlock()
	if !faults.Reorder {
		s.releaseHeld()
	}
}

// Faults reads the switches.
func (s *switches) Faults() Faults {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.faults
}

// SetHook sets or clears the hook.
func (s *switches) SetHook(hook Hook) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.hook = hook
}

// Calls counts the calls of one method, such as alipay.trade.query or POST sales.
func (s *switches) Calls(method string) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.calls[method]
}

// admit counts a call, and reports whether it is left to answer after the timeout switch and the hook.
func (s *switches) admit(w http.ResponseWriter, r *http.Request, method, paymentNo string) (Faults, bool) {
	s.mutex.Lock()
	s.calls[method]++
	faults, hook := s.faults, s.hook
	s.mutex.Unlock()
	if faults.Timeout {
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice the caller leaving.
		<-r.Context().Done()
		return faults, false
	}
	if hook != nil {
		if body := hook(method, paymentNo); body != "" {
			_, _ = io.WriteString(w, body)
			return faults, false
		}
	}
	return faults, true
}
