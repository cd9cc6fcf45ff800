package scenario

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

func (p person) upload(provider, file string) rig.Reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	p.w.ok(form.WriteField("provider", provider))
	must(must(form.CreateFormFile("file", "bill")).Write([]byte(file)))
	p.w.ok(form.Close())
	return p.whole(must(rig.Do(p.w.ctx, p.Jar, http.MethodPost, p.URL+"/reconciliation", body.String(), "Content-Type", form.FormDataContentType())))
}

// reconcile uploads a bill, lets its differences be checked, and gives its page.
func (p person) reconcile(provider, file string) string {
	p.w.t.Helper()
	reply := p.upload(provider, file)
	if reply.Status != http.StatusSeeOther {
		p.w.t.Fatalf("%d %s", reply.Status, words(reply.Body))
	}
	p.w.pass(time.Second)
	return reply.Header.Get("Location")
}

// tomorrowAt moves the clock to a time of the next day in Beijing, and gives that day.
func (w *world) tomorrowAt(clock string) string {
	day := w.Clock.Now().In(w.Parts.Zone).AddDate(0, 0, 1).Format(time.DateOnly)
	w.Clock.Set(must(time.ParseInLocation(time.DateTime, day+" "+clock, w.Parts.Zone)))
	return day
}

const everything = "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM cases) + (SELECT count(*) FROM ledger) + (SELECT count(*) FROM bills) + (SELECT count(*) FROM differences)"

func TestBillsDifferencesAreRepairedOrBecomeCases(t *testing.T) {
	w := newWorld(t, rate(2000))
	day := w.tomorrowAt("10:00:00")
	lead, agent := w.staff("lead"), w.staff("agent")
	refunded, _ := w.paid("u1", "credits")
	lead.approve(agent.act(refunded, "refund", "amount", "17", "reason", "x"))
	late, latePayment := w.paying("u2", "credits", `"expires_in":60`)
	outside, outsidePayment := w.paid("u3", "credits")
	omitted, omittedPayment := w.paid("u4", "credits")
	misprinted, misprintedPayment := w.paid("u5", "credits")
	denied, deniedPayment := w.paying("u6", "credits", `"expires_in":60`)
	_, noticed := w.paid("u7", "credits")
	w.ok(w.Alipay.RefundInPortal(noticed, "5.00"))
	w.pass(5 * time.Minute)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.PayLate(latePayment))
	w.ok(w.Alipay.RefundInPortal(outsidePayment, "10.00"))
	w.ok(w.Alipay.RefundInPortal(outsidePayment, "20.00"))
	w.ok(w.Alipay.PayElsewhere("STRAY1", "45.00", ""))

	bill := w.Alipay.Bill(day)
	bill.Lines = slices.DeleteFunc(bill.Lines, func(l sandbox.BillLine) bool { return l.OutTradeNo == omittedPayment })
	for i := range bill.Lines {
		if bill.Lines[i].Subject = `a,2027-01-01 起 "b`; bill.Lines[i].OutTradeNo == misprintedPayment {
			bill.Lines[i].Fen = 680
		}
	}
	bill.Lines = append(bill.Lines, sandbox.BillLine{OutTradeNo: deniedPayment, TradeNo: "2027", Fen: 6800, At: w.Clock.Now()})

	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	page := lead.reconcile("alipay", string(sandbox.Zipped(bill.Text())))
	w.is(late, "closed closed")
	w.is(omitted, "paid succeeded credits:delivered")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(11 * time.Minute)
	w.is(late, "paid succeeded credits:delivered")
	w.is(outside, "paid succeeded credits:delivered case:refunded_outside")
	equal(w, "refunded outside", w.get(outside).Refunded, 3000)
	w.is(omitted, "paid succeeded credits:delivered case:bill_differs")
	w.is(misprinted, "paid succeeded credits:delivered case:bill_differs")
	w.is(denied, "closed closed case:bill_differs")
	equal(w, "the stray money", w.text("SELECT kind || ' ' || amount FROM cases WHERE order_id IS NULL"), "unmatched_notice 4500")
	lead.sees(page, "both sides 3 CNY 204.00 1 CNY 17.00", "succeeded here 3 CNY 181.00 3 CNY 35.00", "the bill 1 CNY 68.00 0", "amount 1 CNY 6.80 0", "Known already")
	lead.sees("/reconciliation", "Alipay "+day+" 4 8")
	agent.sees("/orders/"+denied, "bill differs from our records")
	equal(w, "the export", len(lead.csv(page+"/export")), 8)

	caseID := w.text("SELECT id FROM cases WHERE payment_no = ?", omittedPayment)
	lead.approve(agent.post("/cases/"+caseID+"/actions/dismiss", "reason", "Alipay confirmed it").Header.Get("Location"))
	before, calls := w.text(everything), w.Alipay.Calls(query)
	for _, again := range []string{sandbox.GBK(bill.Text()), "\uFEFF" + strings.ReplaceAll(bill.Text(), "\r\n", "\n\n")} {
		equal(w, "the same bill in another form", lead.reconcile("alipay", again), page+"?repeat")
	}
	equal(w, "what has changed", fmt.Sprint(w.text(everything), w.Alipay.Calls(query)), fmt.Sprint(before, calls))
	bill.Lines = bill.Lines[1:]
	lead.reconcile("alipay", sandbox.GBK(bill.Text()))
	w.is(omitted, "paid succeeded credits:delivered")
}

func TestRefundOnABillIsNotTakenForAnEarlierOne(t *testing.T) {
	w := newWorld(t, rate(2000))
	first := w.tomorrowAt("10:00:00")
	lead := w.staff("lead")
	lost, lostPayment := w.paid("u1", "credits")
	heard, heardPayment := w.paid("u2", "credits")
	w.ok(w.Alipay.RefundInPortal(lostPayment, "10.00"))
	w.ok(w.Alipay.RefundInPortal(heardPayment, "10.00"))
	day := w.tomorrowAt("10:00:00")
	w.ok(w.Alipay.RefundInPortal(heardPayment, "8.00"))
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.RefundInPortal(lostPayment, "8.00"))
	lead.reconcile("alipay", sandbox.GBK(w.Alipay.Bill(day).Text()))
	w.is(lost, "paid succeeded credits:delivered case:bill_differs case:refunded_outside")
	w.is(heard, "paid succeeded credits:delivered case:refunded_outside")
	lead.reconcile("alipay", sandbox.GBK(w.Alipay.Bill(first).Text()))
	equal(w, "with both days' bills", w.get(lost).Refunded, 1800)
}

func TestBillCutShortOrOversizedIsRefused(t *testing.T) {
	w := newWorld(t)
	day, lead := w.tomorrowAt("10:00:00"), w.staff("lead")
	w.ok(w.Alipay.PayElsewhere("STRAY1", "45.00", ""))
	whole, before := w.Alipay.Bill(day).Text(), w.text(everything)
	zipped := string(sandbox.Zipped(whole))
	for want, file := range map[string]string{
		"no footer":            sandbox.GBK(strings.Split(whole, "#交易合计")[0]),
		"but its rows come to": sandbox.GBK(strings.Replace(whole, "45.00,45.00", "44.00,44.00", 1)),
		"Line 6 is not":        sandbox.GBK(strings.Replace(whole, "45.00,45.00", "x,45.00", 1)),
		"damaged or cut short": zipped[:len(zipped)-30],
		"over 100 times":       string(sandbox.Zipped(whole + strings.Repeat("\n", 8<<20))),
		"not Alipay's":         "order_no,amount\n1,2\n",
	} {
		reply := lead.upload("alipay", file)
		equal(w, want, reply.Status, http.StatusBadRequest)
		w.holds(words(reply.Body), want)
	}
	w.holds(words(lead.upload("swedbank", sandbox.GBK(whole)).Body), "not Swedbank Pay's")
	equal(w, "what was recorded", w.text(everything), before)

	lead.sees(lead.reconcile("alipay", sandbox.GBK(strings.Replace(whole, sandbox.SellerID, "2088999999999999", 1))), "another merchant account", "Left alone")
	many := w.Alipay.Bill(day)
	for i := range 1001 {
		many.Lines = append(many.Lines, sandbox.BillLine{OutTradeNo: fmt.Sprint("X", i), TradeNo: fmt.Sprint("T", i), Fen: 1})
	}
	lead.sees(lead.reconcile("alipay", sandbox.GBK(many.Text())), "Import those orders")
	equal(w, "cases", w.text("SELECT count(*) FROM cases"), "0")
}

func TestDailyBillsAllowForTheDaysEdge(t *testing.T) {
	w := newWorld(t, rate(2000))
	first := w.tomorrowAt("23:58:00")
	lead := w.staff("lead")
	_, nextDays := w.paid("u1", "credits")
	lost, lostPayment := w.paid("u2", "credits")
	both := w.Alipay.Bill(first)
	before, after := sandbox.Bill{Day: both.Day}, sandbox.Bill{Day: both.Day.AddDate(0, 0, 1)}
	after.Lines = slices.DeleteFunc(both.Lines, func(l sandbox.BillLine) bool { return l.OutTradeNo != nextDays })
	lead.sees(lead.reconcile("alipay", sandbox.GBK(before.Text())), "bill decides 2 CNY 136.00", "No differences")
	lead.sees(lead.reconcile("alipay", sandbox.GBK(after.Text())), "both sides 1 CNY 68.00", "Only ours")
	equal(w, "the one on neither", w.text("SELECT payment_no FROM differences"), lostPayment)
	w.is(lost, "paid succeeded credits:delivered case:bill_differs")
}

func TestYesterdaysBillIsFetchedOnceItIsThere(t *testing.T) {
	w := newWorld(t, rate(2000))
	const download = "alipay.data.dataservice.bill.downloadurl.query"
	day := w.tomorrowAt("12:00:00")
	w.paid("u1", "credits")
	lead := w.staff("lead")
	w.tomorrowAt("08:00:00")
	w.ok(w.Jobs.Bills.FetchDue(w.ctx))
	equal(w, "calls before it is due", w.Alipay.Calls(download), 0)
	for _, answer := range []string{`{"code":"40004","sub_code":"BILL_NOT_EXIST"}`, `{"code":"10000","bill_download_url":"http://bills.invalid/secret"}`} {
		w.Alipay.SetHook(func(method, _ string) string { return w.Alipay.Reply(method, answer) })
		w.pass(2 * time.Hour)
		w.ok(w.Jobs.Bills.FetchDue(w.ctx))
		lead.sees("/reconciliation", "The Alipay bill for "+day+" has not come", "Next try")
	}
	lead.sees("/reconciliation", "not at Alipay or at the gateway")
	w.Alipay.SetHook(nil)
	w.pass(2 * time.Hour)
	together(times(3, func() { w.ok(w.Jobs.Bills.FetchDue(w.ctx)) })...)
	equal(w, "calls", w.Alipay.Calls(download), 3)
	lead.sees("/reconciliation", "Alipay "+day+" 1 0 Agrees")
}

func TestSwedbanksListIsMatchedByItsNumbers(t *testing.T) {
	w := newWorld(t, rate(2000))
	w.tomorrowAt("18:00:00")
	lead := w.staff("lead")
	no, payment := w.queued("u1", swishPay)
	w.pass(0)
	w.ok(w.Swedbank.Pay(payment))
	w.pass(0)
	w.Swedbank.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Swedbank.RefundInPortal(payment, "8.00"))
	list := fmt.Sprintf(`<?xml version="1.0" encoding="iso-8859-1"?><SalesAccountedTransactions TotalNoOfTransactions="3"><Summary><Currency Currency="SEK"><ServiceType>
		<Service ServiceName="Swish" FromDate="%[1]s" ToDate="%[1]s"/></ServiceType></Currency></Summary><Currency Sum="160.00" Currency="SEK">
		<Transaction TransactionIdentity="a-guid" Amount="68.00" Currency="SEK" ServiceName="Swish" PayexTransactionNo="%[2]s"/>
		<Transaction TransactionIdentity="portal" Amount="-8.00" Currency="SEK" ServiceName="Swish" PayexTransactionNo="9" ReferencedTransaction="%[2]s"/>
		<Transaction Amount="100.00" Currency="SEK" ServiceName="Faktura SE"/></Currency></SalesAccountedTransactions>`,
		w.Clock.Now().UTC().Format(time.DateOnly), w.text("SELECT trade_no FROM payments"))
	w.holds(words(lead.upload("swedbank", strings.Replace(list, "160.00", "161.00", 1)).Body), "SEK 161.00, but its rows come to SEK 160.00")
	w.holds(words(lead.upload("swedbank", list[:len(list)-20]).Body), "cut short")
	lead.sees(lead.reconcile("swedbank", list), "both sides 1 SEK 68.00", "Became a case")
	w.is(no, "paid succeeded credits:delivered case:refunded_outside")
}

func TestBillsThatOthersMade(t *testing.T) {
	samples := os.Getenv("PAYDESK_SAMPLES")
	if samples == "" {
		t.Skip("PAYDESK_SAMPLES is not set")
	}
	w := newWorld(t, rate(2000))
	lead := w.staff("lead")
	read := func(path string) string { return string(must(os.ReadFile(filepath.Join(samples, path)))) }
	page := lead.reconcile("alipay", read("alipay/bill/trade-rebuilt.csv.zip"))
	lead.sees(page, "Alipay bill, 2019-09-16", "succeeded here 6 CNY 0.06 4 CNY 0.04")
	equal(w, "the CSV in it", lead.reconcile("alipay", read("alipay/bill/trade-detail-rebuilt.gbk.csv")), page+"?repeat")
	equal(w, "money that is still out", w.text("SELECT sum(amount) FROM cases"), "2")
	lead.sees(lead.reconcile("swedbank", read("swedbankpay/transaction-list-v2.xml")), "2022-11-24 – 2022-11-30", "succeeded here 99 SEK 93,214.00 1 SEK 890.00", "34 rows")
}
