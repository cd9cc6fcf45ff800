package sandbox

import (
	"io"
	"net/http"
	"strings"
	"time"
)

// retryGaps are a provider's redeliveries, much shortened.
var retryGaps = []time.Duration{2 * time.Second, 10 * time.Second, time.Minute}

type notice struct{ url, body string }

// dispatch sends a notice through the switches. Without a delay it returns once the merchant has answered.
func (s *switches) dispatch(n notice) {
	s.mutex.Lock()
	faults, carry := s.faults, s.carrier
	hold := faults.Reorder && len(s.held) == 0 && !faults.Drop
	if hold {
		s.held = append(s.held, n)
	}
	s.mutex.Unlock()
	if carry != nil {
		carry(func() bool { return s.Post(n.url, n.body) })
	}
	if hold || faults.Drop || carry != nil {
		return
	}
	send := func() {
		for range 1 + faults.Repeat {
			s.deliver(n, 0)
		}
		s.releaseHeld()
	}
	if faults.Delay > 0 {
		time.AfterFunc(faults.Delay, send)
		return
	}
	send()
}

func (s *switches) releaseHeld() {
	s.mutex.Lock()
	held := s.held
	s.held = nil
	s.mutex.Unlock()
	for _, n := range held {
		s.deliver(n, 0)
	}
}

func (s *switches) deliver(n notice, retries int) {
	if !s.Post(n.url, n.body) && retries < len(retryGaps) {
		time.AfterFunc(retryGaps[retries], func() { s.deliver(n, retries+1) })
	}
}

// Post sends a notice once, past the switches, and reports whether the merchant acknowledged it.
func (s *switches) Post(url, body string) bool {
	reply, err := s.client.Post(url, s.noticeType, strings.NewReader(body))
	if err != nil {
		return false
	}
	defer func() { _ = reply.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(reply.Body, 100))
	return reply.StatusCode == http.StatusOK && string(answer) == s.acknowledgement
}

// SetCarrier hands every notice to a network of the caller's own, which sends it when and as often as it likes.
func (s *switches) SetCarrier(carrier func(send func() (acknowledged bool))) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.carrier = carrier
}
