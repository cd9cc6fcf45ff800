package cases

import (
	"context"

	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Runbooks are leads' own texts, which stand in for the built-in ones.
type Runbooks []struct {
	Kind     order.CaseKind `json:"kind"`
	Language string         `json:"language"`
	Body     string         `json:"body"`
}

// For gives the Markdown for a kind of case, in the reader's language.
func (r Runbooks) For(l *i18n.Language, kind order.CaseKind) string {
	for _, own := range r {
		if own.Kind == kind && own.Language == l.Tag {
			return own.Body
		}
	}
	return l.T("runbook." + string(kind))
}

// ReadRunbooks loads the leads' texts for one kind of case.
func ReadRunbooks(ctx context.Context, db postgres.Reader, kind order.CaseKind) (r Runbooks, err error) {
	err = db.Read(ctx, &r, "SELECT coalesce(json_agg(r), '[]') FROM runbooks r WHERE kind = ?", kind)
	return r, err
}

// SetRunbook stores a text. An empty one brings the built-in text back.
func SetRunbook(tx *postgres.Tx, kind order.CaseKind, l *i18n.Language, body string) {
	tx.Write("DELETE FROM runbooks WHERE kind = ? AND language = ?", kind, l.Tag)
	if body != "" {
		tx.Write("INSERT INTO runbooks VALUES (?, ?, ?)", kind, l.Tag, body)
	}
}
