package sandbox

import (
	"io"
	"net/http"
	"strings"
	"time"
)

// retryGaps are Alipay's redeliveries, much shortened.
var retryGaps = []time.Duration{2 * time.Second, 10 * time.Second, time.Minute}

type notice struct{ url, body string }

// dispatch sends a notice through the switches. Without a delay it returns once the merchant has answered.
func (a *Alipay) dispatch(n notice) {
	a.mutex.Lock()
	faults := a.faults
	hold := faults.Reorder && len(a.held) == 0 && !faults.Drop
	if hold {
		a.held = append(a.held, n)
	}
	a.mutex.Unlock()
	if hold || faults.Drop {
		return
	}
	send := func() {
		for range 1 + faults.Repeat {
			a.deliver(n, 0)
		}
		a.releaseHeld()
	}
	if faults.Delay > 0 {
		time.AfterFunc(faults.Delay, send)
		return
	}
	send()
}

func (a *Alipay) releaseHeld() {
	a.mutex.Lock()
	held := a.held
	a.held = nil
	a.mutex.Unlock()
	for _, n := range held {
		a.deliver(n, 0)
	}
}

func (a *Alipay) deliver(n notice, retries int) {
	if !a.Post(n.url, n.body) && retries < len(retryGaps) {
		time.AfterFunc(retryGaps[retries], func() { a.deliver(n, retries+1) })
	}
}

// Post sends a notice once, past the switches, and reports whether the merchant acknowledged it.
func (a *Alipay) Post(url, body string) bool {
	reply, err := a.client.Post(url, "application/x-www-form-urlencoded; charset=utf-8", strings.NewReader(body))
	if err != nil {
		return false
	}
	defer func() { _ = reply.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(reply.Body, 100))
	return reply.StatusCode == http.StatusOK && string(answer) == "success"
}
