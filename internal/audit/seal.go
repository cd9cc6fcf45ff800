package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/audit/proof"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/keys"
	"paydesk/internal/postgres"
)

const (
	// sealBatch is the most entries that one transaction seals.
	sealBatch = 5000
	// maxAhead is how far a server's clock may be ahead of the database's. Filed times never fall, so one
	// from the future would misfile every entry until then.
	maxAhead = 5 * time.Minute
)

// Why a server refuses to seal. Entries are still logged, and wait for one that can.
var (
	ErrOtherKey = fault.New(fault.Unavailable, "seal_other_key")
	ErrTampered = fault.New(fault.Unavailable, "seal_tampered")
	ErrClock    = fault.New(fault.Unavailable, "seal_clock")
)

// Sealer numbers entries, puts them in the tree and signs it. Any number of servers may do so.
type Sealer struct {
	db   *postgres.DB
	keys keys.Keys

	mutex sync.Mutex
	// seen is the newest tree that this process knows. It never signs one that does not extend it.
	seen tlog.Tree
}

// NewSealer makes a sealer.
func NewSealer(db *postgres.DB, k keys.Keys) *Sealer { return &Sealer{db: db, keys: k} }

// Head is the log at one moment.
type Head struct {
	tlog.Tree
	Checkpoint string `json:"checkpoint"`
	PublicKey  string `json:"public_key"`
}

// Tick seals if there is anything to seal.
func (s *Sealer) Tick(ctx context.Context) error {
	var waiting bool
	err := s.db.Read(ctx, &waiting, "SELECT to_json(min(at) IS NOT NULL) FROM audit WHERE seq IS NULL")
	if err == nil && waiting {
		_, err = s.Seal(ctx)
	}
	return err
}

// Verify reports why this server could not seal, and seals nothing.
func (s *Sealer) Verify(ctx context.Context) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.db.InTx(ctx, func(tx *postgres.Tx) error {
		head, _, _, err := s.open(ctx, tx)
		if err == nil {
			s.seen = head.Tree
		}
		return err
	})
}

// Seal seals all that is committed. An entry that commits late is simply found by a later call.
func (s *Sealer) Seal(ctx context.Context) (head Head, err error) {
	for count := sealBatch; count == sealBatch && err == nil; {
		head, count, err = s.sealOnce(ctx)
	}
	return head, err
}

func (s *Sealer) sealOnce(ctx context.Context) (head Head, count int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		var edge *proof.Frontier
		var filed time.Time
		if head, edge, filed, err = s.open(ctx, tx); err != nil {
			return err
		}
		tx.Restamp()
		var ids, micros []int64
		var hashes [][]byte
		query := tx.Select().Table("audit").Where("seq IS NULL").Order("at", "id").Limit(sealBatch)
		err := eachSealed(ctx, query, func(e *sealed) error {
			// An entry is filed at its own time, unless that would run backwards or lies in the future.
			if e.FiledAt.After(tx.Now) {
				e.FiledAt = tx.Now
			}
			if e.FiledAt.Before(filed) {
				e.FiledAt = filed
			}
			filed, ids, micros, hashes = e.FiledAt, append(ids, e.ID), append(micros, e.FiledAt.UnixMicro()), append(hashes, edge.AddLeaf(e.leaf()))
			return nil
		})
		if count = len(ids); err != nil || count == 0 {
			return err
		}
		tx.Write(`UPDATE audit SET seq = ? + n, filed_at = 'epoch'::timestamptz + micros * interval '1 microsecond', hashes = s.hashes
			FROM unnest(CAST(? AS bigint[]), CAST(? AS bigint[]), CAST(? AS bytea[])) WITH ORDINALITY s (id, micros, hashes, n) WHERE audit.id = s.id`,
			head.N, pgdialect.Array(ids), pgdialect.Array(micros), pgdialect.Array(hashes))
		head.Tree = tlog.Tree{N: edge.Size(), Hash: edge.Root()}
		head.Checkpoint, err = proof.Sign(head.Tree, s.keys.Signer)
		tx.Write("INSERT INTO audit_head VALUES (true, ?0, ?1) ON CONFLICT (only_row) DO UPDATE SET checkpoint = ?0", head.Checkpoint, head.PublicKey)
		return err
	})
	if err != nil {
		return Head{}, 0, fmt.Errorf("seal the audit log: %w", err)
	}
	s.seen = head.Tree
	return head, count, nil
}

// open locks the log, and reads where it ends and the time of its last entry. It trusts only what our own key has signed.
func (s *Sealer) open(ctx context.Context, tx *postgres.Tx) (head Head, edge *proof.Frontier, filed time.Time, err error) {
	tx.Lock("audit seal")
	var ahead bool
	if err := tx.Read(ctx, &ahead, "SELECT to_json(clock_timestamp() < ?)", time.Now().Add(-maxAhead)); err != nil || ahead {
		return head, nil, filed, cmp.Or(err, error(ErrClock))
	}
	if err := tx.Read(ctx, &head, "SELECT to_json(h) FROM audit_head h"); err != nil && !errors.Is(err, postgres.ErrNotFound) {
		return head, nil, filed, err
	}
	if head.PublicKey = s.keys.PublicKey; head.Checkpoint != "" {
		if head.Tree, err = proof.Open(head.Checkpoint, head.PublicKey); errors.Is(err, proof.ErrOtherKey) {
			return head, nil, filed, ErrOtherKey
		} else if err != nil {
			return head, nil, filed, ErrTampered
		}
	}
	if head.N < s.seen.N {
		return head, nil, filed, ErrTampered
	}
	// The tree is rebuilt through the one that we knew and the last entry, so its signed root vouches for both.
	known, stored := proof.Span{Hi: max(0, min(s.seen.N, head.N-1))}, nodes{}
	rest := proof.Span{Lo: known.Hi, Hi: head.N - 1}
	if err := stored.load(ctx, tx, known, rest); err != nil {
		return head, nil, filed, err
	}
	edge = stored.extend(new(proof.Frontier), known)
	intact := known.Hi != s.seen.N || edge.Root() == s.seen.Hash
	stored.extend(edge, rest)
	err = eachSealed(ctx, tx.Select().Table("audit").Where("seq IS NOT NULL").Order("seq DESC").Limit(1), func(last *sealed) error {
		edge.AddLeaf(last.leaf())
		filed, intact = last.FiledAt, intact && last.Seq == head.N
		return nil
	})
	if err == nil && (!intact || edge.Root() != head.Hash || (head.N == s.seen.N && head.Tree != s.seen)) {
		err = ErrTampered
	}
	return head, edge, filed, err
}

// handOut logs that a checkpoint leaves the system, seals that entry too, and gives the checkpoint. If it
// leaves in a form that verify can read, later exports will prove that they extend it.
func (s *Sealer) handOut(ctx context.Context, by authz.Actor, entry Entry, verifiable bool) (head Head, err error) {
	if _, err := s.Seal(ctx); err != nil {
		return head, err // Then nothing is handed out, so nothing is logged.
	}
	if err := Log(ctx, s.db, by, entry); err != nil {
		return head, err
	}
	if head, err = s.Seal(ctx); err == nil && verifiable {
		_, err = s.db.ExecContext(ctx, "INSERT INTO audit_handouts VALUES (?) ON CONFLICT DO NOTHING", head.N)
	}
	return head, err
}

// Checkpoint gives the log's signed size and root, for an auditor to keep.
func (s *Sealer) Checkpoint(ctx context.Context, by authz.Actor) (string, error) {
	entry := Entry{Action: TakeCheckpoint}
	if err := Require(ctx, s.db, by, authz.ExportAudit, entry); err != nil {
		return "", err
	}
	head, err := s.handOut(ctx, by, entry, true)
	return head.Checkpoint, err
}

// Standing is the sealed log, and the key that verifies what this server signs.
type Standing struct {
	PublicKey string
	tlog.Tree
}

// Standing seals the log for an auditor. If this server refuses to, it gives its key and an Unavailable fault.
func (s *Sealer) Standing(ctx context.Context, by authz.Actor) (Standing, error) {
	if err := Require(ctx, s.db, by, authz.ReadAudit, Entry{Action: ViewAudit}); err != nil {
		return Standing{}, err
	}
	head, err := s.Seal(ctx)
	return Standing{PublicKey: s.keys.PublicKey, Tree: head.Tree}, err
}
