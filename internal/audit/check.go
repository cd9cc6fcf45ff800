package audit

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/uptrace/bun"

	"paydesk/internal/audit/proof"
)

// Flaw is the first thing that is wrong with the stored log.
type Flaw string

func (f Flaw) Error() string { return string(f) }

// Check rebuilds the tree from the entries in a snapshot, and compares it with the signed checkpoint. With no
// public key, it can only use the one that the database names. Its error is a Flaw if the log is not intact.
func Check(ctx context.Context, snapshot bun.Tx, publicKey string) error {
	var head Head
	err := snapshot.QueryRowContext(ctx, "SELECT checkpoint, public_key FROM audit_head").Scan(&head.Checkpoint, &head.PublicKey)
	if err == nil {
		if head.Tree, err = proof.Open(head.Checkpoint, cmp.Or(publicKey, head.PublicKey)); err != nil {
			return Flaw("its checkpoint cannot be trusted: " + err.Error())
		}
	} else if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	var tree proof.Frontier
	err = eachSealed(ctx, snapshot.NewSelect().Table("audit").Where("seq IS NOT NULL").Order("seq"), func(e *sealed) error {
		switch next := tree.Size() + 1; {
		case e.Seq != next:
			return Flaw(fmt.Sprintf("entry %d was removed or moved", next))
		case e.Seq > head.N:
			return Flaw(fmt.Sprintf("entry %d is in no signed checkpoint", next))
		case !bytes.Equal(tree.AddLeaf(e.leaf()), e.hashes):
			return Flaw(fmt.Sprintf("entry %d was edited or moved", next))
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case tree.Size() < head.N:
		return Flaw(fmt.Sprintf("entry %d was removed, with all after it", tree.Size()+1))
	case tree.Root() != head.Hash:
		return Flaw("its entries and their hashes were rewritten: they do not lead to the signed checkpoint")
	}
	return nil
}
