package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"paydesk/internal/sandbox"
)

// quarter is a little of everything that an auditor reviews.
func (w *world) quarter() (auditor person, orderNo string) {
	agent, lead, lead2, auditor := w.staff("agent"), w.staff("lead"), w.staff("lead2"), w.staff("auditor")
	no, _ := w.paid("007", "credits", `"order_no":"20270102220014991605015"`)
	other, _ := w.paid("u2", "credits")
	lead.approve(agent.act(no, "refund", "amount", "17", "reason", "=买多了", "ticket", "T-1"))
	lead.approve(agent.askCredits(no, "200"))
	lead2.approve(lead.askCredits(other, "50"))
	lead.approve(lead2.askCredits(no, "30"))
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	lead.approve(agent.askRefund(other, "5"))
	agent.get("/audit")
	agent.get("/audit")
	return auditor, no
}

func lines(rows []map[string]string, columns string) string {
	var all []string
	for _, row := range rows {
		var cells []string
		for column := range strings.FieldsSeq(columns) {
			cells = append(cells, strings.ReplaceAll(row[column], "@example.com", ""))
		}
		all = append(all, strings.Join(strings.Fields(strings.Join(cells, " ")), " "))
	}
	return strings.Join(all, "; ")
}

func TestOneRecordTellsTheWholeStory(t *testing.T) {
	w := newWorld(t)
	auditor, no := w.quarter()
	admin := w.staff("admin")
	admin.change("change-role", "email", "lead@example.com", "role", "auditor")
	for _, step := range []string{"requested", "approved", "done"} {
		auditor.sees("/audit/entries/"+w.text("SELECT min(id) FROM audit WHERE action = 'refund' AND outcome = ?", step),
			"Refund CNY 17.00", no, "Requested by agent@example.com · Support agent", "Approved by lead@example.com · Ops lead", "=买多了", "T-1",
			"It always needs the approval of a lead who did not ask for it", "Balance: 1,000 credits", "Balance: 750 credits", "The provider confirmed the refund")
	}
	auditor.sees("/audit/entries/"+w.text("SELECT max(id) FROM audit WHERE action = 'refund'"), "Refund failed", "ACQ.SELLER_BALANCE_NOT_ENOUGH")
	for id := range strings.FieldsSeq(w.text("SELECT string_agg(id::text, ' ') FROM audit")) {
		auditor.sees("/audit/entries/" + id)
	}
	auditor.sees("/audit/proof", w.Parts.Keys.PublicKey)
}

func TestControlReports(t *testing.T) {
	w := newWorld(t)
	auditor, _ := w.quarter()
	admin := w.staff("admin")
	admin.change("change-role", "email", "lead2@example.com", "role", "agent")
	admin.change("disable-staff", "email", "agent@example.com")
	w.Clock.Set(time.Now().AddDate(0, 0, 40))
	must(w.LogIn(w.ctx, "lead@example.com", password))
	// The order of names depends on the database's collation.
	sorted := func(rows string) string { return strings.Join(slices.Sorted(strings.SplitSeq(rows, "; ")), "; ") }
	for _, c := range []struct{ report, columns, want string }{
		{"value", "person part kind times credits amount", "agent requested grant 1 200; agent requested refund 1 17.00; lead approved grant 2 230; lead approved refund 1 17.00; " +
			"lead requested grant 1 50; lead2 approved grant 1 50; lead2 requested grant 1 30"},
		{"pairs", "requester approver times share reverse", "agent lead 3 100; lead lead2 1 100 1; lead2 lead 1 100 1"},
		{"beneficiaries", "user_id kind times credits amount requesters", "'007 grant 2 230 agent lead2; '007 refund 1 17.00 agent"},
		{"refusals", "person action times", "agent view-audit 2"},
		{"roles", "person role given_by", "admin admin command line; agent agent command line; auditor auditor command line; lead lead command line; lead2 lead command line; lead2 agent admin"},
		{"dormant", "person idle_days", "admin 40; auditor 40; lead2 40"},
	} {
		equal(w, c.report, sorted(lines(auditor.csv("/audit/reports/"+c.report+"/export"), c.columns)), sorted(c.want))
		auditor.sees("/audit/reports/"+c.report, "@example.com")
	}
	equal(w, "a person's own requests, run by their approver", lines(auditor.export("?person=Agent@example.com&action=compensate&outcome=done"), "actor credits"), "lead 200")
	equal(w, "failed refunds, with the credits given back", lines(auditor.export("?action=refund&outcome=failed"), "credits amount"), "73 5.00")
	auditor.sees("/audit/entries/"+w.text("SELECT id FROM audit WHERE outcome = 'failed'"), "73 credits were given back", "Order: Paid")
	w.holds(auditor.get("/audit?from=2020-10-01&to=2020-12-31").Body, `href="/audit/reports/value?from=2020-10-01&amp;to=2020-12-31"`)
	lately := "?from=" + time.Now().AddDate(0, 0, 5).Format(time.DateOnly)
	auditor.sees("/audit/reports/value"+lately, "Nothing to report")
	equal(w, "roles held lately", sorted(lines(auditor.csv("/audit/reports/roles/export"+lately), "person role")), "admin admin; auditor auditor; lead lead; lead2 agent")
	equal(w, "a bad day", auditor.get("/audit/reports/value?from=x").Status, http.StatusBadRequest)
}

func TestWorkbookKeepsTextAsTextAndHasControlTotals(t *testing.T) {
	w := newWorld(t)
	auditor, no := w.quarter()
	book := must(excelize.OpenReader(strings.NewReader(auditor.get("/audit/export?format=xlsx&action=refund&outcome=done").Body)))
	header := must(book.GetRows("Rows"))[0]
	for name, want := range map[string]string{"order_no": no + " text", "user_id": "007 text", "reason": "=买多了 text", "amount": "17.00 number", "credits": "-250 number", "time_zone": "Asia/Shanghai text"} {
		for i := range header {
			if cell := must(excelize.CoordinatesToCellName(i+1, 2)); header[i] == name {
				kind := map[excelize.CellType]string{excelize.CellTypeInlineString: " text", excelize.CellTypeUnset: " number"}[must(book.GetCellType("Rows", cell))]
				equal(w, name, must(book.GetCellValue("Rows", cell))+kind+must(book.GetCellFormula("Rows", cell)), want)
			}
		}
	}
	w.holds(fmt.Sprint(must(book.GetRows("Control"))), "Asia/Shanghai", "auditor@example.com", "[Rows 行数 2]", "refund done credits -323]", "refund done amount CNY 22.00]")
	equal(w, "an unknown format", auditor.get("/audit/export?format=pdf").Status, http.StatusBadRequest)
}

func TestOrderListExportsWhatItShows(t *testing.T) {
	w := newWorld(t)
	auditor, no := w.quarter()
	w.ok(w.Call(w.ctx, http.MethodPut, "/products/yen", `{"name":"=yen","amount":80000,"currency":"JPY","credits":1}`, nil))
	w.order("u3", "yen", `"email":"li@example.com"`)
	const columns = "user_id subject state amount amount_received amount_refunded provider deliveries open_cases"
	equal(w, "all", lines(auditor.csv("/exports/orders"), columns), "'007 credits 套餐 paid 68.00 68.00 17.00 alipay credits=delivered; "+
		"u2 credits 套餐 paid 68.00 68.00 alipay credits=delivered refund_failed; u3 '=yen created 80000")
	for filter, want := range map[string]string{"state=created": "u3", "case=open": "u2", "user=007&amount=68": "'007", "to=2001-01-01": ""} {
		equal(w, filter, lines(auditor.csv("/exports/orders?"+filter), "user_id"), want)
	}
	w.holds(auditor.get("/exports/orders?format=jsonl").Body, `{"order_no":"`+no+`",`, `"amount":6800,"amount_received":6800,"amount_refunded":1700,`)
	w.holds(auditor.get("/orders?state=paid&before=1-1").Body, `href="/exports/orders?format=xlsx&amp;state=paid"`)
	equal(w, "exports logged", w.text("SELECT count(*) FROM audit WHERE action = 'export-orders'"), "6")
}
