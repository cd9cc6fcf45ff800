package audit

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// textColumns are exported after the id, the time, its zone and the numbers.
var textColumns = []string{
	"currency", "actor", "role", "address", "action", "outcome", "order_no", "user_id",
	"requester", "approver", "reason", "ticket", "before", "after", "detail",
}

// ExportCSV streams the entries that match, oldest first, from one snapshot. The export is itself logged.
// It writes nothing before the first rows are in hand; after an error, what it wrote is incomplete.
func ExportCSV(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, out io.Writer) error {
	entry := Entry{Action: ExportAudit, Detail: strings.TrimSuffix("csv "+postgres.JSON(f), " {}")}
	if err := Require(ctx, db, by, authz.ExportAudit, entry); err != nil {
		return err
	}
	query, err := f.query(db.Long, zone)
	if err != nil {
		return err
	}
	if err := Log(ctx, db, by, entry); err != nil {
		return err
	}
	rows, err := query.ColumnExpr("id, (extract(epoch FROM at) * 1000)::bigint, request_id, case_id, credits, days, amount").
		Column(textColumns...).Order("at", "id").Rows(ctx)
	if err != nil {
		return fmt.Errorf("export the audit log: %w", err)
	}
	defer func() { _ = rows.Close() }()

	header := append([]string{"id", "time", "time_zone", "request_id", "case_id", "credits", "days", "amount"}, textColumns...)
	record := make([]string, len(header))
	texts := record[len(header)-len(textColumns):]
	var id, millis, requestID, caseID, credits, days, amount int64
	into := []any{&id, &millis, &requestID, &caseID, &credits, &days, &amount}
	for i := range texts {
		into = append(into, &texts[i])
	}

	buffer := bufio.NewWriterSize(out, 64<<10)
	_, _ = buffer.WriteString("\uFEFF") // Without the mark, Excel reads Chinese as another encoding.
	file := csv.NewWriter(buffer)
	err = file.Write(header)
	for err == nil && rows.Next() {
		if err = rows.Scan(into...); err != nil {
			break
		}
		record[0], record[3], record[4] = strconv.FormatInt(id, 10), blankIfZero(requestID), blankIfZero(caseID)
		record[5], record[6], record[7] = blankIfZero(credits), blankIfZero(days), ""
		if amount != 0 {
			record[7] = money.Amount{Minor: amount, Currency: texts[0]}.Decimal()
		}
		record[1], record[2] = time.UnixMilli(millis).In(zone).Format(time.RFC3339), zone.String()
		for i, text := range texts {
			texts[i] = keepAsText(text)
		}
		err = file.Write(record)
	}
	if err == nil {
		err = rows.Err()
	}
	if err != nil {
		return fmt.Errorf("export the audit log: %w", err)
	}
	return buffer.Flush()
}

func blankIfZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// keepAsText puts an apostrophe before text that a spreadsheet would run as a formula, or would read
// as a number and so lose digits or leading zeros.
func keepAsText(text string) string {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return text
	}
	formula := strings.IndexByte("=+-@'", trimmed[0]) >= 0
	numeric := trimmed[0] >= '0' && trimmed[0] <= '9' && strings.Trim(trimmed, "0123456789eE") == ""
	if formula || (numeric && (len(trimmed) > 11 || trimmed[0] == '0' || strings.ContainsAny(trimmed, "eE"))) {
		return "'" + text
	}
	return text
}
