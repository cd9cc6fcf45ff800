package audit

import (
	"encoding/json"
	"testing"
	"time"
)

// These bytes are hashed into every log, so they can never change.
func TestHashedFormOfAnEntry(t *testing.T) {
	s := newSealed()
	s.At = time.Date(2027, 3, 31, 23, 55, 0, 1000, time.FixedZone("", 8*3600))
	for i, f := range s.fields {
		if f.text != nil {
			*f.text = "x"
		} else {
			*f.number = int64(-i)
		}
	}
	s.Reason, s.Ticket = "a\"b\\c\n\t\x1f<退款>\u2028\U0001F600", ""
	const want = `{"time":"2027-03-31T15:55:00.000001Z","actor":"x","role":"x","address":"x","action":"x","outcome":"x","order_no":"x","user_id":"x",` +
		`"target":"x","case_id":-8,"request_id":-9,"requester":"x","requester_role":"x","approver":"x","approver_role":"x","rule":"x","credits":-15,` +
		`"days":-16,"amount":-17,"currency":"x","reason":"a\"b\\c\u000a\u0009\u001f<退款>\u2028😀","before":"x","after":"x","detail":"x","message":"x"}`
	var read struct{ Reason string }
	if got := s.content(); string(got) != want || json.Unmarshal(got, &read) != nil || read.Reason != s.Reason {
		t.Errorf("got %s", got)
	}
}
