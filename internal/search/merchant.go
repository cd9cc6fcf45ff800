package search

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// The length of a page of the merchant's list.
const (
	defaultLimit = 20
	maxLimit     = 100
)

// OrdersOfUser gives the merchant a page of one user's whole orders, newest first. Its arguments are as they were sent.
func OrdersOfUser(ctx context.Context, db *postgres.DB, userID string, state order.State, cursor, limit string) (page postgres.Page[*order.Order], err error) {
	size, _ := strconv.ParseInt(cmp.Or(limit, strconv.Itoa(defaultLimit)), 10, 32)
	query := db.NewSelect().Table("orders").Column("id").Where("user_id = ?", userID).Order("created_at DESC", "id DESC").Limit(size + 1)
	if err := cmp.Or(fault.Range("limit", size, 1, maxLimit), restrictState(query, state)); err != nil {
		return page, err
	}
	if before := postgres.ParseCursor(cursor); before.String() != cursor {
		return page, fault.Field("cursor", "cursor")
	} else if cursor != "" {
		query.Where("(created_at, id) < (?, ?)", before.At, before.ID)
	}
	if err := db.Read(ctx, &page.Rows, "SELECT to_json(ARRAY(SELECT read_order(id) FROM unnest(ARRAY(?)) id))", query); err != nil {
		return page, fmt.Errorf("list a user's orders: %w", err)
	}
	if len(page.Rows) > int(size) {
		last := page.Rows[size-1]
		page.Rows, page.Next = page.Rows[:size], postgres.Cursor{At: last.CreatedAt, ID: last.ID}.String()
	}
	return page, nil
}
