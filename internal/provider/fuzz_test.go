package provider_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/provider/alipay"
	"paydesk/internal/provider/swedbank"
	"paydesk/internal/sandbox"
)

// storable fails if anything that an adapter hands on would be refused by the database, or is a sum below zero.
func storable(t *testing.T, value any) {
	t.Helper()
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		if !v.IsValid() || !v.CanInterface() {
			return
		}
		if at, isTime := v.Interface().(time.Time); isTime {
			if !at.IsZero() && (at.UTC().Year() < 1900 || at.UTC().Year() > 9000) {
				t.Errorf("%s is %v", path, at)
			}
			return
		}
		switch v.Kind() {
		case reflect.String:
			if !postgres.Storable(v.String()) {
				t.Errorf("%s is %q", path, v)
			}
		case reflect.Int64:
			if v.Int() < 0 {
				t.Errorf("%s is %d", path, v.Int())
			}
		case reflect.Pointer, reflect.Interface:
			walk(path, v.Elem())
		case reflect.Slice:
			for i := range v.Len() {
				walk(path, v.Index(i))
			}
		case reflect.Struct:
			for i := range v.NumField() {
				walk(path+"."+v.Type().Field(i).Name, v.Field(i))
			}
		default:
		}
	}
	walk("", reflect.ValueOf(value))
}

const (
	trade        = `"code":"10000","out_trade_no":"PM1","trade_no":"2027","total_amount":"68.00"`
	subscription = `{"subscription_id":"S","subscription_status":"ACTIVE","metadata":"{\"subscription_no\":\"SB1\"}","current_period_start":"2027-01-01 00:00:00",` +
		`"current_period_end":"2027-02-01 00:00:00","items":[{"quantity":1,"price":{"id":"P","unit_amount":"9900"}}]}`
	refundLines = `[{"pay_trade_no":"2027","refund_amount":"1.00","refund_request_no":"R","status":"SUCCESS"}]`
)

// FuzzAlipayNotice reads each body as it is, and then as if Alipay had signed it.
func FuzzAlipayNotice(f *testing.F) {
	const notice = "app_id=1&seller_id=2&out_trade_no=PM1&trade_no=2027&trade_status=TRADE_SUCCESS&total_amount=68.00&gmt_payment=2027-01-01+10:00:00"
	f.Add(notice, "")
	f.Add(notice+"&refund_fee=1.00&out_biz_no=R&gmt_refund=0000-01-01+00:00:00.000&buyer_id=%00%ff", "")
	f.Add("msg_method=alipay.trade.subscription.changed&notify_id=1", `{"change_type":"active","change_date":"2027-01-01 00:00:00","trade_no":"2027","pay_amount":"9900","subscription":`+subscription+`}`)
	f.Add("msg_method=alipay.trade.subscription.refund.changed&notify_id=1", `{"subscription_id":"S","request_no":"B","status":"SUCCESS","details":`+refundLines+`}`)
	world := sandbox.New(keys, time.Now)
	client, _ := adapters[0].open("http://127.0.0.1", world)
	f.Fuzz(func(t *testing.T, body, content string) {
		e, err := client.ReadNotice([]byte(body))
		if storable(t, err); err == nil {
			t.Errorf("a notice that Alipay did not sign says %+v", e)
		}
		fields, _ := url.ParseQuery(body)
		fields.Set("biz_content", content)
		signed := []byte(world.Alipay.Sign(fields))
		e, err = client.ReadNotice(signed)
		message, messageErr := client.(provider.Subscriber).ReadMessage(signed)
		storable(t, []any{e, err, message, messageErr})
	})
}

// replying is an adapter whose provider answers every call as the function in reply says.
func replying(f *testing.F, adapter int, reply *atomic.Pointer[http.HandlerFunc]) (provider.Provider, sandbox.World) {
	f.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*reply.Load())(w, r) }))
	f.Cleanup(server.Close)
	world := sandbox.New(keys, time.Now)
	client, _ := adapters[adapter].open(server.URL, world)
	return client, world
}

func askOfPayment(t *testing.T, client provider.Provider, call uint8, p *order.Payment) {
	t.Helper()
	r := &order.Refund{No: "R", Amount: 100}
	e := []func() order.Evidence{
		func() order.Evidence { return client.Query(t.Context(), p) },
		func() order.Evidence { return client.Close(t.Context(), p) },
		func() order.Evidence { return client.Refund(t.Context(), p, r) },
		func() order.Evidence { return client.QueryRefund(t.Context(), p, r) },
	}[call%4]()
	if storable(t, e); e.Signal == "" || e.PaymentNo != p.No || (e.Signal == order.SaysPaid && e.Amount.Minor == 0) {
		t.Errorf("the reply says %+v", e)
	}
}

// FuzzAlipayReply has the gateway sign whatever result it is given.
func FuzzAlipayReply(f *testing.F) {
	for call, result := range []string{
		`{` + trade + `,"trade_status":"TRADE_SUCCESS","send_pay_date":"2027-01-01 10:00:00"}`, `{` + trade + `}`, `{` + trade + `,"fund_change":"Y","refund_fee":"1.00"}`,
		`{` + trade + `,"refund_status":"REFUND_SUCCESS","out_request_no":"R","refund_amount":"1.00"}`,
		`{"code":"10000","subscriptions":[` + subscription + `]}`,
		`{"code":"10000","payment_details":[{"trade_no":"2027","total_amount":"99.00","gmt_occur":"2027-01-01 00:00:00","pay_type":"subscription_cycle","pay_status":"SUCCESS"},` +
			`{"order_no":"B","pay_type":"subscription_refund","pay_status":"SUCCESS","refund_details":` + refundLines + `}]}`,
		`{"code":"10000","request_no":"B","status":"SUCCESS","details":` + refundLines + `}`,
		`{"code":"10000","subscription_id":"S","alipay_schema":"alipays://x","alipay_jump_schema":"https://x","schema_effective_end":"2027-01-01 00:00:00"}`,
		`{` + trade + `,"active":true,"amount":"0.50","resource_id":"r"}`,
	} {
		f.Add(uint8(call), result)
	}
	var reply atomic.Pointer[http.HandlerFunc]
	client, world := replying(f, 0, &reply)
	subscriber, agreement := client.(provider.Subscriber), provider.Agreement{No: "SB1", Reference: "S"}
	f.Fuzz(func(t *testing.T, call uint8, result string) {
		reply.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, world.Alipay.Reply(r.FormValue("method"), result))
		})))
		both := func(value any, err error) { storable(t, []any{value, fmt.Sprint(err)}) }
		switch call % 9 {
		case 4:
			both(subscriber.Look(t.Context(), agreement))
		case 5:
			both(subscriber.Movements(t.Context(), agreement, time.Now(), time.Now()))
		case 6:
			both(subscriber.FindRefund(t.Context(), "B"))
		case 7:
			both(subscriber.Subscribe(t.Context(), agreement))
		case 8:
			storable(t, client.(provider.Biller).Verify(t.Context(), `{"trade_no":"2027"}`, false))
		default:
			askOfPayment(t, client, call%9, &order.Payment{No: "PM1", Amount: 6800})
		}
	})
}

func FuzzSwedbankReply(f *testing.F) {
	const sale = `{"type":"Sale","state":"Completed","amount":6800,"number":4012,"payeeReference":"R","updated":"2027-01-01T10:00:00Z"}`
	for call := range uint8(5) {
		f.Add(call, false, 200, `{"payment":{"id":"/psp/swish/payments/1","state":"Ready","currency":"SEK"},"sales":{"saleList":[{"transaction":`+sale+`}]},`+
			`"reversals":{"reversalList":[{"transaction":`+sale+`}]},"reversal":{"transaction":`+sale+`},"sale":{"transaction":`+sale+`}}`)
		f.Add(call, true, 200, `{"paymentOrder":{"id":"/psp/paymentorders/1","status":"Paid","currency":"SEK","amount":6800,"remainingReversalAmount":100,"updated":"2027-01-01T10:00:00Z",`+
			`"paid":{"number":4012,"transactionType":"Sale","amount":6800}},"financialTransactions":{"financialTransactionsList":[`+sale+`]},"operations":[{"rel":"redirect-checkout","href":"https://x"}]}`)
		f.Add(call, false, 400, `{"type":"https://api.payex.com/psp/errordetail/inputerror","title":"x","problems":[{"name":"a","description":"b"}]}`)
	}
	var reply atomic.Pointer[http.HandlerFunc]
	client, _ := replying(f, 1, &reply)
	f.Fuzz(func(t *testing.T, call uint8, hosted bool, status int, body string) {
		reply.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(min(max(status, 200), 599))
			_, _ = io.WriteString(w, body)
		})))
		p := &order.Payment{No: "PM1", Amount: 6800, Method: order.Method{Name: "swish"}, Reference: "/psp/swish/payments/1"}
		if hosted {
			p.Name, p.Reference = "page", "/psp/paymentorders/1"
		}
		hint, err := client.ReadNotice([]byte(body))
		if storable(t, []any{hint, err}); call%5 == 4 {
			p.Reference = ""
			storable(t, client.(provider.Starter).Start(t.Context(), &order.Order{}, p, provider.Links{}))
		} else {
			askOfPayment(t, client, call%5, p)
		}
	})
}

func FuzzBill(f *testing.F) {
	bill := sandbox.NewAlipay(keys, time.Now).Bill("2027-01-01")
	bill.Lines = []sandbox.BillLine{{OutTradeNo: "PM1", TradeNo: "2027", Subject: "积分", Fen: 990, At: bill.Day}, {OutTradeNo: "PM1", TradeNo: "2027", Fen: -90, At: bill.Day}}
	f.Add([]byte(bill.Text()))
	f.Add([]byte(sandbox.GBK(bill.Text())))
	f.Add(sandbox.Zipped(bill.Text()))
	f.Add([]byte(`<?xml version="1.0" encoding="iso-8859-1"?><SalesAccountedTransactions TotalNoOfTransactions="2"><Summary><Service ServiceName="Swish" FromDate="2027-01-01" ToDate="2027-01-01"/></Summary>` +
		`<Currency Sum="60.00" Currency="SEK"><Transaction TransactionIdentity="a" Amount="68.00" Currency="SEK" ServiceName="Swish" PayexTransactionNo="1"/>` +
		`<Transaction Amount="-8.00" Currency="SEK" ServiceName="Swish" PayexTransactionNo="9" ReferencedTransaction="1"/></Currency></SalesAccountedTransactions>`))
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, read := range []provider.BillFormat{alipay.ReadBill, swedbank.ReadBill} {
			bill, err := read(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), func(row provider.BillRow) error {
				if storable(t, row); row.Minor == 0 {
					t.Errorf("a row of nothing: %+v", row)
				}
				return nil
			})
			if err == nil {
				storable(t, bill)
			} else if !fault.Is(err, fault.Invalid) {
				t.Errorf("%v does not tell the reader what is wrong with the file", err)
			}
		}
	})
}

func FuzzProof(f *testing.F) {
	f.Add(sandbox.ProofHeader("2027", "proof"))
	client, _ := adapters[0].open("http://127.0.0.1", sandbox.World{})
	biller := client.(provider.Biller)
	f.Fuzz(func(t *testing.T, header string) {
		proof, err := biller.ReadProof(header)
		if storable(t, proof); err == nil && (!json.Valid([]byte(proof.Secret)) || biller.TradeOf(proof.Secret) != proof.TradeNo) {
			t.Errorf("the proof cannot be read back: %+v", proof)
		} else if err != nil && !fault.Is(err, fault.Invalid) {
			t.Error(err)
		}
	})
}
