package transition

import (
	"cmp"
	"context"

	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// erased stands in for the hash of a request that held an e-mail address.
const erased = "erased"

// EraseBuyer blanks a user's e-mail, phone and payer account on all their orders. The log never held them.
// The request's hash goes too, since a guessed address could be tested against it.
func EraseBuyer(ctx context.Context, tx *postgres.Tx, userID string) error {
	var orders int
	// In the order of their ids, so that the first of each chain is locked before the rest.
	err := tx.Read(ctx, &orders, "SELECT to_json(count(*)) FROM (SELECT FROM orders WHERE user_id = ? ORDER BY id FOR NO KEY UPDATE) o", postgres.Excerpt(userID, 512))
	if err != nil || orders == 0 {
		return cmp.Or(err, error(fault.New(fault.NotFound, "no_user")))
	}
	tx.Write("UPDATE orders SET email = '', request_hash = ? WHERE user_id = ? AND email <> ''", erased, userID)
	tx.Write("UPDATE payments SET phone = '', payer = '' WHERE order_id IN (SELECT id FROM orders WHERE user_id = ?) AND phone || payer <> ''", userID)
	return nil
}
