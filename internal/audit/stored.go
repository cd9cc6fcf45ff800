package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/audit/proof"
	"paydesk/internal/export"
	"paydesk/internal/postgres"
)

// field is one of an entry's members: a text or a number.
type field struct {
	name   string
	text   *string
	number *int64
}

// sealed is an entry as the tree sees it.
type sealed struct {
	Entry
	days   int64
	hashes []byte
	fields []field
}

// newSealed lists what is hashed, after the time. An empty member is left out, so a new one may be added at
// the end. Any other change would break every log.
func newSealed() *sealed {
	s := new(sealed)
	text := func(name string, value *string) field { return field{name: name, text: value} }
	number := func(name string, value *int64) field { return field{name: name, number: value} }
	s.fields = []field{
		text("actor", &s.Actor), text("role", (*string)(&s.Role)), text("address", &s.Address), text("action", &s.Action),
		text("outcome", (*string)(&s.Outcome)), text("order_no", &s.OrderNo), text("user_id", &s.UserID), text("target", &s.Target),
		number("case_id", &s.CaseID), number("request_id", &s.RequestID), text("requester", &s.Requester),
		text("requester_role", (*string)(&s.RequesterRole)), text("approver", &s.Approver), text("approver_role", (*string)(&s.ApproverRole)),
		text("rule", &s.Rule), number("credits", &s.Credits), number("days", &s.days), number("amount", &s.Amount), text("currency", &s.Currency),
		text("reason", &s.Reason), text("ticket", &s.Ticket), text("before", &s.Before), text("after", &s.After),
		text("detail", &s.Detail), text("message", &s.Message),
	}
	return s
}

// content gives the bytes that are hashed and exported.
func (s *sealed) content() []byte {
	object := make(export.Object, 0, 256)
	object.Text("time", s.At.UTC().Format(proof.TimeLayout))
	for _, f := range s.fields {
		if f.text != nil && *f.text != "" {
			object.Text(f.name, *f.text)
		} else if f.number != nil && *f.number != 0 {
			object.Number(f.name, *f.number)
		}
	}
	return object.Close()
}

func (s *sealed) leaf() tlog.Hash { return proof.Leaf(s.FiledAt, proof.Digest(s.content())) }

// eachSealed runs a query on the table audit. The entry is reused for the next row.
func eachSealed(ctx context.Context, query *bun.SelectQuery, do func(*sealed) error) error {
	s := newSealed()
	into := []any{&s.ID, &s.Seq, &s.At, &s.FiledAt, &s.hashes}
	query.ColumnExpr("id, coalesce(seq, 0), at, coalesce(filed_at, at), hashes")
	for _, f := range s.fields {
		if query.Column(f.name); f.text != nil {
			into = append(into, f.text)
		} else {
			into = append(into, f.number)
		}
	}
	rows, err := query.Rows(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := do(s); err != nil {
			return err
		}
	}
	return rows.Err()
}

// nodes are stored hashes, by the entry that their subtrees end with.
type nodes map[int64][]byte

// load reads what the spans need and nodes lacks.
func (n nodes) load(ctx context.Context, db postgres.Reader, spans ...proof.Span) error {
	var missing []int64
	for _, span := range spans {
		for _, part := range span.Parts() {
			if _, known := n[part.Hi]; !known {
				missing, n[part.Hi] = append(missing, part.Hi), nil
			}
		}
	}
	if missing == nil {
		return nil
	}
	var rows []struct {
		Seq    int64  `json:"seq"`
		Hashes []byte `json:"hashes"`
	}
	err := db.Read(ctx, &rows, "SELECT json_agg(h) FROM (SELECT seq, replace(encode(hashes, 'base64'), e'\\n', '') AS hashes FROM audit WHERE seq = ANY (?)) h", pgdialect.Array(missing))
	if err != nil && !errors.Is(err, postgres.ErrNotFound) {
		return fmt.Errorf("read the log's hashes: %w", err)
	}
	for _, row := range rows {
		n[row.Seq] = row.Hashes
	}
	return nil
}

// extend adds a loaded span to f. A hash that is gone counts as zero, so whatever rests on it fails to verify.
func (n nodes) extend(f *proof.Frontier, span proof.Span) *proof.Frontier {
	for _, part := range span.Parts() {
		var hash tlog.Hash
		stored := n[part.Hi]
		copy(hash[:], stored[min(len(stored), part.Level()*tlog.HashSize):])
		f.Add(part, hash)
	}
	return f
}
