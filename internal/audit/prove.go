package audit

import (
	"context"
	"io"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/audit/proof"
)

const (
	// proveBatch is how many entries share one query for the hashes that they do not hold themselves.
	proveBatch = 1024
	// maxHandouts is how many of the checkpoints that were handed out an export proves that it extends.
	maxHandouts = 1000
)

// provable is an entry that waits for the hashes of its path.
type provable struct {
	seq     int64
	filedAt time.Time
	content []byte
	witness bool
	hashes  []byte
	path    []proof.Span
}

func newProvable(e *sealed, witness bool) provable {
	return provable{seq: e.Seq, filedAt: e.FiledAt, content: e.content(), witness: witness, hashes: e.hashes}
}

// prove writes a JSONL export. Its witnesses are the entries on either side of the period, which prove it complete,
// and those at which earlier checkpoints end.
func (s *Sealer) prove(ctx context.Context, head Head, header proof.Header, run proof.Span, matching *bun.SelectQuery, out io.Writer) error {
	var witnesses, batch []provable
	err := eachSealed(ctx, s.db.NewSelect().Table("audit").Order("seq").Where(
		"seq <= ?0 AND seq = ANY (CAST(?1 AS bigint[]) || ARRAY(SELECT size FROM audit_handouts WHERE size < ?0 ORDER BY size DESC LIMIT ?2))",
		head.N, pgdialect.Array([]int64{run.Lo, run.Hi + 1}), maxHandouts),
		func(e *sealed) error { witnesses = append(witnesses, newProvable(e, true)); return nil })
	if err != nil {
		return err
	}
	file, err := proof.NewWriter(out, header)
	if err != nil {
		return err
	}
	walk := proof.NewWalk(head.Tree)
	err = eachSealed(ctx, matching, func(e *sealed) (err error) {
		for ; len(witnesses) > 0 && witnesses[0].seq <= e.Seq; witnesses = witnesses[1:] {
			if witnesses[0].seq < e.Seq {
				batch = append(batch, witnesses[0])
			}
		}
		if batch = append(batch, newProvable(e, false)); len(batch) >= proveBatch {
			err, batch = s.writeBatch(ctx, file, walk, batch), batch[:0]
		}
		return err
	})
	if err == nil {
		err = s.writeBatch(ctx, file, walk, append(batch, witnesses...))
	}
	if err != nil {
		return err
	}
	return file.End(s.keys.Signer)
}

func (s *Sealer) writeBatch(ctx context.Context, file *proof.Writer, walk *proof.Walk, batch []provable) error {
	stored := make(nodes, len(batch))
	var needed []proof.Span
	for i := range batch {
		p := &batch[i]
		p.path, stored[p.seq] = walk.Path(p.seq), p.hashes
		needed = append(needed, p.path...)
	}
	if err := stored.load(ctx, s.db, needed...); err != nil {
		return err
	}
	var hashes []tlog.Hash
	for _, p := range batch {
		hashes = hashes[:0]
		for _, span := range p.path {
			hashes = append(hashes, stored.extend(new(proof.Frontier), span).Root())
		}
		if err := file.Add(p.seq, p.filedAt, p.content, p.witness, hashes); err != nil {
			return err
		}
	}
	return nil
}
