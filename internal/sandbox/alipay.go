package sandbox

import (
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/url"
	"reflect"
	"time"
)

// The sandbox's one merchant.
const (
	AppID    = "9021000000000001"
	SellerID = "2088000000000001"
)

const timeLayout = "2006-01-02 15:04:05"

var chinaTime = time.FixedZone("CST", 8*3600)

// Trade is a payment as Alipay knows it.
type Trade struct {
	OutTradeNo, TradeNo string
	// Status is empty until the buyer has logged in: before that, Alipay says that no trade exists.
	Status, Amount, Subject string
	Instalments             string
	NotifyURL, ReturnURL    string
	Expires, PaidAt         time.Time
	// Refunds holds each refund in fen, by its request number.
	Refunds    map[string]int64
	RefundedAt map[string]time.Time
	// Agent is set if an AI agent paid it. No ordinary call, and no bill, knows of such a trade.
	Agent AgentTrade
}

// Alipay is a stand-in gateway and cashier.
type Alipay struct {
	*switches
	key      *rsa.PrivateKey
	merchant *rsa.PublicKey
	trades   map[string]*Trade
	// MessageURL is the application's gateway, where messages about subscriptions go.
	MessageURL string
	recurring  recurring
}

// NewAlipay signs with keys.Alipay and checks requests against keys.Merchant.
func NewAlipay(keys Keys, now func() time.Time) *Alipay {
	return &Alipay{
		switches: newSwitches(now, "application/x-www-form-urlencoded; charset=utf-8", "success"),
		key:      keys.Alipay, merchant: &keys.Merchant.PublicKey, trades: map[string]*Trade{}, recurring: newRecurring(),
	}
}

// KeepIn loads the trades from a journal, and appends every later change to it.
func (a *Alipay) KeepIn(journal io.ReadWriter) {
	a.journal = replay(journal, func(t *Trade) { a.trades[t.OutTradeNo] = t })
}

// Books implements Provider.
func (a *Alipay) Books(outTradeNo string) (books Books) {
	t := a.Trade(outTradeNo)
	if t.OutTradeNo == "" {
		t = a.Trade(a.numberOf(outTradeNo))
	}
	if books.Refunds = t.Refunds; !t.PaidAt.IsZero() {
		books.Paid = toFen(t.Amount)
	}
	return books
}

// Trade reads the books. It is zero for a link that was never opened.
func (a *Alipay) Trade(outTradeNo string) Trade {
	trade, _ := a.change(outTradeNo, func(*Trade) error { return nil })
	return trade
}

// numberOf finds the merchant's number of a trade by Alipay's own.
func (a *Alipay) numberOf(tradeNo string) string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, t := range a.trades {
		if t.TradeNo == tradeNo && tradeNo != "" {
			return t.OutTradeNo
		}
	}
	return ""
}

var errNoTrade = errors.New("no such trade")

// change edits a trade under the lock, after closing it if its time is up.
func (a *Alipay) change(outTradeNo string, edit func(*Trade) error) (Trade, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	trade := a.trades[outTradeNo]
	if trade == nil {
		return Trade{}, errNoTrade
	}
	before := *trade
	if trade.Status == "WAIT_BUYER_PAY" && a.now().After(trade.Expires) {
		trade.Status = "TRADE_CLOSED"
	}
	err := edit(trade)
	for no := range trade.Refunds {
		if _, earlier := before.Refunds[no]; !earlier {
			trade.RefundedAt = maps.Collect(maps.All(trade.RefundedAt))
			trade.RefundedAt[no] = a.now()
		}
	}
	if trade.Status != "" && trade.TradeNo == "" {
		trade.TradeNo = fmt.Sprintf("%s22001%015d", a.now().In(chinaTime).Format("20060102"), rand.Int64N(1e15))
	}
	if !reflect.DeepEqual(*trade, before) {
		err = errors.Join(err, json.NewEncoder(a.journal).Encode(trade))
	}
	return *trade, err
}

// LogIn is the buyer reaching the point where Alipay creates the trade.
func (a *Alipay) LogIn(outTradeNo string) error {
	_, err := a.change(outTradeNo, func(t *Trade) error {
		if t.Status == "" && a.now().Before(t.Expires) {
			t.Status = "WAIT_BUYER_PAY"
		}
		return nil
	})
	return err
}

// Pay is the buyer paying in time. The notice follows the switches.
func (a *Alipay) Pay(outTradeNo string) error { return a.pay(outTradeNo, false) }

// PayLate is a payment that gets through after the trade's deadline, or after it was closed.
func (a *Alipay) PayLate(outTradeNo string) error { return a.pay(outTradeNo, true) }

func (a *Alipay) pay(outTradeNo string, late bool) error {
	trade, err := a.change(outTradeNo, func(t *Trade) error {
		if t.Status == "TRADE_SUCCESS" {
			return errors.New("the trade is already paid")
		}
		if !late && (t.Status == "TRADE_CLOSED" || a.now().After(t.Expires)) {
			return errors.New("the trade is closed or has expired")
		}
		t.Status, t.PaidAt = "TRADE_SUCCESS", a.now()
		return nil
	})
	if err == nil {
		a.dispatch(notice{trade.NotifyURL, a.Sign(a.Notice(trade))})
	}
	return err
}

// Abandon closes an unpaid trade from Alipay's side, and says so in a notice.
func (a *Alipay) Abandon(outTradeNo string) error {
	trade, err := a.change(outTradeNo, func(t *Trade) error {
		if t.Status == "TRADE_SUCCESS" {
			return errors.New("the trade is already paid")
		}
		t.Status = "TRADE_CLOSED"
		return nil
	})
	if err == nil {
		a.dispatch(notice{trade.NotifyURL, a.Sign(a.Notice(trade))})
	}
	return err
}

// Notice is the unsigned fields of a notice about a trade as it stands.
func (a *Alipay) Notice(t Trade) url.Values {
	fields := url.Values{
		"notify_type": {"trade_status_sync"}, "notify_id": {t.TradeNo + t.Status}, "notify_time": {a.now().In(chinaTime).Format(timeLayout)},
		"charset": {"utf-8"}, "version": {"1.0"}, "app_id": {AppID}, "seller_id": {SellerID},
		"out_trade_no": {t.OutTradeNo}, "trade_no": {t.TradeNo}, "trade_status": {t.Status}, "total_amount": {t.Amount},
		"subject": {t.Subject}, "buyer_id": {"2088000000009999"}, "buyer_logon_id": {"buy***@example.com"},
	}
	if !t.PaidAt.IsZero() {
		fields.Set("gmt_payment", t.PaidAt.In(chinaTime).Format(timeLayout))
		fields.Set("receipt_amount", t.Amount)
	}
	return fields
}
