package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

// longestLink is how long after it was made a closed order might yet be paid.
const longestLink = 16 * 24 * time.Hour

// otherProvider stands for any that Paydesk does not speak to.
const otherProvider = "other"

// Orders at these must not be taken for the default provider's.
var foreignProviders = map[string]bool{"微信": true, "微信支付": true, "wechat": true, "wechatpay": true, "wxpay": true, "weixin": true, "银联": true, "stripe": true, "paypal": true}

var totalRow = regexp.MustCompile(`(?i)^\s*(合计|总计|total)`)

// row reads one order, and adds what is wrong with it to the reader's problems.
type row struct {
	*reader
	number int
	cells  [columnCount]string
	wrong  [columnCount]bool
}

// fill takes the row's cells, and is false for a row that holds no order: an empty one, the header again, or a total.
func (r *row) fill(cells []string) bool {
	if !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) || slices.Equal(cells, r.layout.header) {
		return false
	}
	for c, at := range r.layout.at {
		if at > 0 && at <= len(cells) {
			r.cells[c] = plain(cells[at-1], column(c) >= sku)
		}
	}
	if r.cells[userID] == "" && r.cells[state] == "" && slices.ContainsFunc(cells, func(cell string) bool { return totalRow.MatchString(cell) }) {
		return false
	}
	for i, cell := range cells {
		if r.layout.at[providerName] == 0 && foreignProviders[strings.ToLower(cell)] && !slices.Contains(r.layout.at[:], i+1) {
			r.problems = append(r.problems, transition.Clash{Row: r.number, Column: strconv.Itoa(i + 1), Problem: cell + " looks like a provider; call this column provider (支付渠道)"})
		}
	}
	if extra := cells[min(len(cells), len(r.layout.header)):]; !r.sheet.workbook && strings.TrimSpace(strings.Join(extra, "")) != "" {
		r.problems = append(r.problems, transition.Clash{Row: r.number, Column: strconv.Itoa(len(cells)), Problem: "the row has more cells than the header; a text with the separator in it needs quotes"})
		return false
	}
	return true
}

// check notes a column's first problem.
func (r *row) check(c column, err error) {
	if err == nil || r.wrong[c] {
		return
	}
	problem := err.Error()
	if known := fault.From(err); known != nil {
		problem = known.In(i18n.English)
	}
	if r.wrong[c] = true; r.cells[c] != "" {
		problem = fmt.Sprintf("%.60q: %s", r.cells[c], problem)
	}
	r.problems = append(r.problems, transition.Clash{Row: r.number, Column: r.layout.title(c), Problem: problem})
}

func (r *row) order() (*transition.Imported, error) {
	for c, cell := range r.cells {
		if strings.ContainsRune(cell, '\uFFFD') && !r.sheet.workbook {
			r.check(column(c), errors.New(otherEncoding))
		}
	}
	i := &transition.Imported{Row: r.number}
	i.No, i.UserID, i.SKU, i.Name = r.identifier(orderNo), r.identifier(userID), r.cells[sku], oneLine.Replace(r.cells[subject])
	r.check(orderNo, catalog.CheckIdentifier("order_no", i.No))
	r.check(userID, fault.UserID(i.UserID))
	r.check(subject, fault.Line("subject", i.Name, 256))
	r.check(sku, fault.OptionalLine("sku", i.SKU, 64))
	i.Amount = r.amount()

	stands, known := standings[r.cells[state]]
	if !known {
		if stands, known = standings[fold(r.cells[state])]; !known {
			r.check(state, errors.New("it is not a known state, such as created, paying, paid, failed, closed, cancelled or refunded (待支付, 支付中, 已支付, 支付失败, 已关闭, 已取消, 已退款)"))
		}
	}
	i.State, i.Reason, i.CreatedAt, i.ExpiresAt = stands.state, stands.reason, r.time(createdAt), r.time(expiresAt)
	if i.CreatedAt.IsZero() {
		r.check(createdAt, fault.Field("created_at", "required"))
	} else if i.CreatedAt.After(r.now.Add(24 * time.Hour)) {
		r.check(createdAt, errors.New("it is in the future"))
	}
	r.payment(i, stands)
	return i, r.grants(i)
}

var oneLine = strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ")

var paymentStates = map[order.State]order.PaymentState{
	order.Created: order.PaymentProcessing, order.Paying: order.PaymentProcessing, order.Paid: order.PaymentSucceeded,
	order.Failed: order.PaymentFailed, order.Closed: order.PaymentClosed,
}

// payment gives the order the one payment that the provider knows by its payment_no, or else by the order's number.
func (r *row) payment(i *transition.Imported, stands standing) {
	p := order.Payment{No: r.identifier(paymentNo), TradeNo: r.identifier(tradeNo), State: paymentStates[i.State], Account: order.NoAccount}
	paid := r.time(paidAt)
	// Many shops call an order unpaid until its notice comes, so even that may have a payment under its number.
	unstarted := i.State == order.Created && p.No == "" && p.TradeNo == ""
	if p.No = cmp.Or(p.No, i.No); p.No != i.No {
		r.check(paymentNo, catalog.CheckIdentifier("payment_no", p.No))
	}
	r.check(tradeNo, fault.OptionalLine("provider_trade_no", p.TradeNo, 128))
	named, reachable := fold(r.cells[providerName]), false
	at := slices.IndexFunc(r.Origins, func(o provider.Origin) bool {
		return slices.Contains(o.Names, named) || (named == "" && o.Currency == i.Currency)
	})
	if p.Provider = otherProvider; at >= 0 {
		p.Provider = r.Origins[at].Provider
		p.Name, p.TradeNo, p.Reference, reachable = r.Origins[at].Adopt(p.TradeNo)
		reachable = reachable && r.Origins[at].Currency == i.Currency
	}
	switch {
	case reachable:
		p.Account = ""
	case unstarted:
		return
	case !p.Live() || r.wrong[currency]:
	case at >= 0 && r.Origins[at].Currency == i.Currency:
		r.check(tradeNo, fmt.Errorf("an unfinished payment at %s needs its id there, such as /psp/swish/payments/…, or it could never be settled", p.Provider))
	default:
		r.check(providerName, fmt.Errorf("Paydesk cannot ask this provider about an unfinished payment in %s; leave the order out until it is paid or closed", i.Currency)) //nolint:staticcheck // A name.
	}
	if i.State == order.Paid {
		i.PaidBy, i.PaidAt = p.No, cmp.Or(paid, i.CreatedAt)
	}
	if i.Payment = p; stands.refunded {
		i.Payment.Outside = i.Minor
	}
}

// grants gives an unpaid order what the catalog's product grants, if Paydesk is to deliver it. Its price stays the file's.
func (r *row) grants(i *transition.Imported) (err error) {
	if !r.Deliver || i.State == order.Paid || r.wrong[sku] || r.wrong[state] {
		return nil
	}
	product, known := r.products[i.SKU]
	if !known {
		if product, err = catalog.Find(r.ctx, r.db, i.SKU); err != nil {
			return err
		}
		r.products[i.SKU] = product
	}
	if i.Version, i.Grants = product.Version, product.Grants; i.Version == 0 && (i.Open() || r.now.Sub(i.CreatedAt) < longestLink) {
		r.check(sku, errors.New("--deliver needs the SKU of a product in the catalog, to know what to deliver"))
	}
	return nil
}

var currencyNames = map[string]string{"RMB": "CNY", "人民币": "CNY", "元": "CNY", "¥": "CNY"}

func (r *row) amount() money.Amount {
	code := strings.ToUpper(money.Plain(r.cells[currency]))
	if code = cmp.Or(currencyNames[code], code); !money.Known(code) {
		r.check(currency, errors.New("it is not a currency's code, such as CNY"))
		return money.Amount{}
	}
	text := r.cells[amount]
	if stored, err := strconv.ParseFloat(text, 64); r.sheet.workbook && err == nil {
		text = strconv.FormatFloat(stored, 'g', 14, 64) // A sheet stores 19.9 as 19.899999999999999.
	}
	price, err := money.Parse(text, code)
	if err != nil {
		price, err = money.ParseTyped(decimalComma.ReplaceAllString(text, "$1.$2"), code)
	}
	if err != nil || price.Minor == 0 || price.Minor > catalog.MaxAmount {
		r.check(amount, fmt.Errorf("it is not an amount above zero in major units, with no more decimals than %s", money.Amount{Minor: 1990, Currency: code}.Decimal()))
	}
	return money.Amount{Minor: price.Minor, Currency: code}
}
