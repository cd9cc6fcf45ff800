package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"paydesk/internal/app"
	"paydesk/internal/importer"
	"paydesk/internal/sandbox"
)

// imports gives how many orders were new and how many were there, or the error.
func (w *world) imports(file string, changes ...func(*importer.Options)) string {
	path := filepath.Join(w.t.TempDir(), "orders")
	w.ok(os.WriteFile(path, []byte(file), 0o600))
	options := importer.Options{Zone: w.Parts.Zone, Encoding: "utf-8", Origins: app.Origins, Progress: func(float64) {}, Step: func(string) {}}
	for _, change := range changes {
		change(&options)
	}
	result, err := importer.Run(w.ctx, w.DB, w.Jobs.Transitions, path, options)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(result.New, " ", result.Present)
}

const importHeader = "order_no,user_id,subject,amount,currency,state,created_at,sku\n"

func TestImportedOrdersAreSettledButDeliveredOnlyIfHandedOver(t *testing.T) {
	for _, deliver := range []bool{false, true} {
		t.Run(fmt.Sprint("deliver=", deliver), func(t *testing.T) {
			w := newWorld(t, rate(2000))
			handOver := func(o *importer.Options) { o.Deliver = deliver }
			file, delivered := importHeader, map[bool]string{true: " credits:delivered"}[deliver]
			for no, state := range map[string]string{
				"paid": "paid", "noticed": "paying", "queried": "支付中", "early": "paying", "left": "paying", "fresh": "created", "unpaid": "待支付", "late": "已关闭", "gone": "refunded", "declined": "failed",
			} {
				file += no + ",u1,积分包,68.00,CNY," + state + ",2026-12-30 10:00:00,credits\n"
			}
			notices := w.URL + "/callbacks/alipay"
			w.ok(w.Alipay.PayElsewhere("early", "68.00", notices))
			all := "map[closed:1 created:2 failed:1 paid:2 paying:4] 0"
			equal(w, "a dry run", w.imports(file, handOver, func(o *importer.Options) { o.DryRun = true })+w.text("SELECT count(*) FROM orders"), all+"0")
			equal(w, "the import", w.imports(file, handOver), all)
			equal(w, "messages", w.text("SELECT count(*) FROM messages"), "0")
			for _, no := range []string{"paid", "noticed", "late", "unpaid"} {
				w.ok(w.Alipay.PayElsewhere(no, "68.00", notices))
			}
			w.Alipay.SetFaults(sandbox.Faults{Drop: true})
			w.ok(w.Alipay.PayElsewhere("queried", "68.00", notices))
			w.pass(20 * time.Minute)
			for _, no := range []string{"noticed", "queried", "early", "late", "unpaid"} {
				w.is(no, "paid succeeded"+delivered)
			}
			w.is("paid", "paid succeeded")
			w.is("left", "closed closed")
			w.is("fresh", "closed closed")
			equal(w, "credits", w.credits("u1"), map[bool]int64{true: 5000}[deliver])
			equal(w, "open cases", w.text("SELECT count(*) FROM cases WHERE closed_at IS NULL"), "0")
			before := w.text(everything)
			equal(w, "a second time", w.imports(file, handOver)+w.text(everything), "map[] 10"+before)

			agent, lead := w.staff("agent"), w.staff("lead")
			agent.sees("/orders/paid", "Paid; the old system delivers it", "Imported from another system", "2026-12-30 10:00:00")
			agent.sees("/orders/gone", "all CNY 68.00")
			for _, path := range []string{"/orders/left", "/orders/fresh", "/orders/declined", "/users/u1", "/orders?amount=68"} {
				agent.sees(path)
			}
			lead.approve(agent.act("paid", "refund", "amount", "8", "reason", "x"))
			equal(w, "a refund of it", w.Alipay.Books("paid").Held(), 6000)
		})
	}
}

func TestFileAsPeopleSaveItImportsTheSame(t *testing.T) {
	w := newWorld(t)
	book := excelize.NewFile()
	w.ok(book.SetSheetRow("Sheet1", "A3", &[]any{"订单号", "用户ID", "商品名称", "订单金额（元）", "币种", "订单状态", "创建时间"}))
	w.ok(book.SetSheetRow("Sheet1", "A4", &[]any{"xlsx", 7, "A, B", 1019.8999999999999, "RMB", "支付成功", time.Date(2026, 3, 4, 5, 6, 0, 0, time.UTC)}))
	gbk := sandbox.GBK("订单号,用户,商品,金额,币种,状态,下单时间\ngbk,7,\"A, B\",￥1019.9,人民币,已支付,2026年3月4日 5:06\n")
	w.holds(w.imports(gbk), "--encoding gbk")
	for file, change := range map[string]func(*importer.Options){
		importHeader + `clean,7,"A, B",1019.90,CNY,paid,2026-03-04 05:06:00,`:                                                                                                nil,
		"\uFEFFOrders of March\r\n\r\nState;Order No;USER_ID;Subject;Amount;Currency;Created At;Paid At\r\n;;;\r\nSUCCESS; semi ;'7;A, B;1019,90;cny;2026/3/4 5:06;NULL\r\n": nil,
		"order_no\tuser_id\tsubject\tamount\tcurrency\tstatus\tcreated_at\ntabs\t=\"7\"\tA, B\t1,019.90\tCNY\tTRADE_SUCCESS\t2026-03-03T21:06:00Z\n":                         nil,
		importHeader + `unix,7,"A, B",1019.90,CNY,paid,1772571960`:                                                                                                           nil,
		importHeader + `zone,7,"A, B",1019.90,CNY,paid,2026-03-03 21:06:00`:                                                                                                  func(o *importer.Options) { o.Zone = time.UTC },
		gbk:                                 func(o *importer.Options) { o.Encoding = "gbk" },
		must(book.WriteToBuffer()).String(): nil,
	} {
		if change == nil {
			change = func(*importer.Options) {}
		}
		equal(w, fmt.Sprintf("%.90q", file), w.imports(file, change), "map[paid:1] 0")
	}
	equal(w, "what they gave", w.text("SELECT DISTINCT concat_ws('|', user_id, name, amount, currency, created_at) FROM orders"), "7|A, B|101990|CNY|2026-03-03 21:06:00+00")
}

func TestImportNamesEachErrorAndLoadsNothing(t *testing.T) {
	w := newWorld(t)
	w.order("u1", "credits", `"order_no":"taken"`)
	const good = "good,u1,x,1,CNY,paid,2026-01-02,\n"
	w.holds(w.imports(importHeader+good+"2.02601E+17,u1,x,1,CNY,paid,2026-01-02\n\n20260102220014900000000000,u1,x,1.005,CNY,shipped,03/04/2026\nb,,x,1,USD,paying,2026-02-30\nc,u1,x,y,1,CNY,paid,2026-01-02,z\n"),
		`row 3, column 1 (order_no): "2.02601E+17": a spreadsheet has rounded it`, "row 5, column 1 (order_no)", "row 5, column 4 (amount)", "row 5, column 6 (state)",
		"row 5, column 7 (created_at)", "either way round", "row 6, column 2 (user_id)", "no such day", "row 6, column provider: Paydesk cannot ask", "row 7, column 9: the row has more cells")
	for file, want := range map[string]string{
		importHeader + good + good:                                                                             "row 3, column 1 (order_no): row 2 has the same",
		importHeader + good + "taken,u1,x,1,CNY,paid,2026-01-02":                                               "row 3, column 4 (amount): an order with this number is here already",
		importHeader + "202601022200149000,u1,x,1,CNY,paid,2026-01-02":                                         "most long numbers",
		importHeader + "s,u1,x,1,SEK,paying,2026-01-02":                                                        "needs its id there",
		"order_no,user_id,subject,amount,state\n":                                                              "lacks the columns currency (币种), created_at",
		strings.Replace(importHeader, "sku", "方式", 1) + "a,u1,x,1,CNY,paid,2026-01-02,微信":                      "looks like a provider",
		strings.Replace(importHeader, "amount", "金额(分)", 1):                                                    "minor units",
		importHeader + "a,u1,\"VIP\" pack,1,CNY,closed,2026-01-02,\nb,u1,Pack \"Gold\",9,CNY,paid,2026-01-02,": "row 2 has a quote that runs on",
		importHeader + "a,u1,x,1,CNY,paid,0001-01-01 00:00:00":                                                 "row 2, column 7",
		strings.ReplaceAll(importHeader+good, "\n", "\r"):                                                      "no orders",
		"": "empty",
	} {
		w.holds(w.imports(file), want)
	}
	w.holds(w.imports(importHeader+"a,u1,x,1,CNY,paying,2026-01-02,unknown", func(o *importer.Options) { o.Deliver = true }), "row 2, column 8 (sku)")
	equal(w, "orders", w.text("SELECT count(*) FROM orders"), "1")
	equal(w, "another provider's", w.imports(strings.Replace(importHeader, "sku", "付款方式", 1)+"a,u1,x,1,CNY,paid,2026-01-02,微信\n合计,,,1"), "map[paid:1] 0")
	w.staff("agent").sees("/orders/a/actions/refund", "cannot call the provider")
}
