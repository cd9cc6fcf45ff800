package scenario

import (
	"strings"
	"testing"
)

// While the order's lock holds, no repeat gets as far as these indexes, so they are tried directly.
func TestUniqueIndexesRefuseASecondEffect(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paid("u1", "credits")
	w.staff("lead").approve(w.staff("agent").askRefund(no, "1"))
	w.notify(payment, "total_amount", "1.00")
	w.expired("u2", "credits")
	w.paying("u2", "credits")
	for index, twin := range map[string]struct{ table, where, changes string }{
		"payments_one_live":        {"payments", "state = 'processing'", `{"payment_no":"X"}`},
		"deliveries_pkey":          {"deliveries", "true", `{"key":"X"}`},
		"ledger_pkey":              {"ledger", "kind = 'purchase'", `{"id":99}`},
		"refunds_request_id_key":   {"refunds", "true", `{"refund_no":"X"}`},
		"cases_one_open_per_order": {"cases", "closed_at IS NULL", `{"id":99}`},
		"orders_order_no_key":      {"orders", "replaces IS NOT NULL", `{"id":99,"token":"X","replaces":null}`},
		"orders_one_replacement":   {"orders", "replaces IS NOT NULL", `{"id":99,"order_no":"X","token":"X"}`},
	} {
		_, err := w.DB.ExecContext(w.ctx, "INSERT INTO "+twin.table+" OVERRIDING SYSTEM VALUE SELECT (json_populate_record(t, ?)).* FROM "+twin.table+" t WHERE "+twin.where, twin.changes)
		if err == nil || !strings.Contains(err.Error(), index) {
			t.Errorf("%s lets a copy in: %v", index, err)
		}
	}
}
