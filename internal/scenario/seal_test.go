package scenario

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/audit"
	"paydesk/internal/audit/proof"
	"paydesk/internal/authz"
	serverkeys "paydesk/internal/keys"
)

func (p person) verify(query string, earlier tlog.Tree) proof.Verified {
	p.w.t.Helper()
	verified, err := proof.Verify(strings.NewReader(p.get("/audit/export?format=jsonl"+query).Body), p.w.Parts.Keys.PublicKey, earlier)
	p.w.ok(err)
	return verified
}

func TestManySealersAndLateCommitsLeaveNoGap(t *testing.T) {
	w := newWorld(t)
	auditor := w.staff("auditor")
	w.anotherServer()
	const insert = "INSERT INTO audit (at, actor, action, outcome) VALUES (now(), ?, 'login', 'done')"
	late, abandoned := must(w.DB.BeginTx(w.ctx, nil)), must(w.DB.BeginTx(w.ctx, nil))
	must(late.ExecContext(w.ctx, insert, "late"))
	must(abandoned.ExecContext(w.ctx, insert, "abandoned"))
	together(times(6, func() {
		sealer := audit.NewSealer(w.DB, w.Parts.Keys)
		for range 20 {
			w.exec(insert, "busy")
			must(sealer.Seal(w.ctx))
		}
	})...)
	before := auditor.verify("", tlog.Tree{})
	w.ok(errors.Join(abandoned.Rollback(), late.Commit()))
	w.eventually("the other server's sealer finds the late entry", func() bool { return w.text("SELECT seq FROM audit WHERE actor = 'late'") != "" })

	after := auditor.verify("", before.Tree)
	equal(w, "entries", fmt.Sprint(after.Entries, " ", after.Entries), w.text("SELECT count(*) || ' ' || max(seq) FROM audit"))
	equal(w, "the late one's number", w.text("SELECT seq FROM audit WHERE actor = 'late'"), fmt.Sprint(before.Tree.N+1))
}

func TestExportOfAPeriodProvesItselfAndItsPast(t *testing.T) {
	w := newWorld(t)
	auditor := w.staff("auditor")
	var earlier tlog.Tree
	start := time.Date(time.Now().Year()+1, 3, 1, 15, 59, 0, 0, time.UTC)
	for day := range 4 {
		for _, minutes := range []time.Duration{0, 2} { // Either side of midnight in Shanghai.
			w.Clock.Set(start.AddDate(0, 0, day).Add(minutes * time.Minute))
			w.ok(audit.Log(w.ctx, w.DB, authz.Actor{Email: fmt.Sprint("day", day)}, audit.Entry{Action: audit.Login}))
		}
		if day == 0 {
			earlier = must(proof.ReadEarlier(strings.NewReader(auditor.get("/audit/checkpoint").Body), w.Parts.Keys.PublicKey)).Tree
		}
	}
	days := fmt.Sprintf("&from=%d-03-03&to=%[1]d-03-04", start.Year())
	period := auditor.verify(days, earlier)
	equal(w, "entries, filter and openness", fmt.Sprint(period.Entries, period.Filter, period.Open), "4false")
	equal(w, "rows of the CSV", len(auditor.export("?"+days)), 4)
	equal(w, "rows of the page", strings.Count(auditor.get("/audit?"+days).Body, "/audit/entries/"), 4)
	equal(w, "the day before is given away", strings.Contains(auditor.get("/audit/export?format=jsonl"+days).Body, "day0"), false)
	filtered := auditor.verify(days+"&person=day2", period.Tree)
	equal(w, "filtered", fmt.Sprint(filtered.Entries, filtered.Filter), `2{"person":"day2"}`)
	for _, empty := range []string{"&to=2001-01-01", "&from=2999-01-01", "&person=nobody"} {
		equal(w, empty, auditor.verify(empty, earlier).Entries, 0)
	}
}

func TestExportOfATamperedDatabaseDoesNotVerify(t *testing.T) {
	w := newWorld(t)
	auditor := w.staff("auditor")
	w.broken = true
	must(w.Jobs.Sealer.Seal(w.ctx))
	must(w.DB.Long.ExecContext(w.ctx, unguarded+"UPDATE audit SET actor = 'someone else' WHERE seq = 3"))
	_, err := proof.Verify(strings.NewReader(auditor.get("/audit/export?format=jsonl").Body), w.Parts.Keys.PublicKey, tlog.Tree{})
	w.holds(fmt.Sprint(err), "entry 3 was edited")
}

func TestServerWithAnotherKeyRefusesToSeal(t *testing.T) {
	w := newWorld(t)
	must(w.Jobs.Sealer.Seal(w.ctx))
	auditor := w.staff("auditor")
	right := w.Parts.Keys
	w.Parts.Keys = must(serverkeys.Load(t.TempDir()))
	stranger := person{auditor.Person, w}
	stranger.URL = w.anotherServer()
	w.Parts.Keys = right
	for _, path := range []string{"/audit/proof", "/audit/export", "/audit/checkpoint"} {
		reply := stranger.get(path)
		equal(w, path, reply.Status, http.StatusServiceUnavailable)
		w.holds(reply.Body, "another signing key")
	}
	stranger.sees("/audit", "Unsealed")
	equal(w, "entries that wait for the right server", auditor.verify("", tlog.Tree{}).Entries, 8)
}

func TestSealerNeverSignsAHistoryThatWasRolledBack(t *testing.T) {
	w := newWorld(t)
	w.broken = true
	old := must(w.Jobs.Sealer.Seal(w.ctx))
	auditor := w.staff("auditor")
	kept := auditor.verify("", tlog.Tree{})
	must(w.DB.Long.ExecContext(w.ctx, unguarded+"DELETE FROM audit WHERE seq > ?; UPDATE audit_head SET checkpoint = ?", old.N, old.Checkpoint))
	_, err := w.Jobs.Sealer.Seal(w.ctx)
	equal(w, "a server that saw more", errors.Is(err, audit.ErrTampered), true)

	// One that starts afresh cannot know. The auditor's earlier checkpoint does, however far the log grows.
	for range 6 {
		w.ok(audit.Log(w.ctx, w.DB, authz.System, audit.Entry{Action: audit.Login}))
	}
	var file strings.Builder
	w.ok(audit.NewSealer(w.DB, w.Parts.Keys).Export(w.ctx, authz.Operator, audit.Filter{}, time.UTC, "jsonl", &file))
	_, err = proof.Verify(strings.NewReader(file.String()), w.Parts.Keys.PublicKey, kept.Tree)
	w.holds(fmt.Sprint(err), "history was rewritten")
	_, err = w.Jobs.Sealer.Seal(w.ctx)
	equal(w, "the first server, once the log is longer again", errors.Is(err, audit.ErrTampered), true)
}
