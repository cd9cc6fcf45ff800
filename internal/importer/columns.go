package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paydesk/internal/order"
)

type column int

// The columns. Those before sku are required.
const (
	orderNo column = iota
	userID
	subject
	amount
	currency
	state
	createdAt
	sku
	providerName
	paymentNo
	tradeNo
	paidAt
	expiresAt
	columnCount
)

var columnNames = [columnCount]string{
	"order_no", "user_id", "subject", "amount", "currency", "state", "created_at", "sku", "provider", "payment_no", "provider_trade_no", "paid_at", "expires_at",
}

// otherNames are folded, and in order of preference after the column's own name.
var otherNames = [columnCount]string{
	orderNo:      "订单号 订单编号 ordernumber 商户订单号 商家订单号 outtradeno orderid 订单id",
	userID:       "用户id 用户编号 用户号 uid 用户 user 买家id 会员id",
	subject:      "商品名称 商品名 订单标题 订单名称 productname 商品 标题 product title",
	amount:       "订单金额 金额 totalamount 支付金额 实付金额",
	currency:     "币种 货币 币别",
	state:        "订单状态 status orderstatus 状态 支付状态 交易状态 tradestatus",
	createdAt:    "创建时间 下单时间 订单创建时间 createtime createdtime created gmtcreate",
	sku:          "商品编号 商品编码 商品id",
	providerName: "支付渠道 付款渠道 渠道 支付方式 付款方式 支付平台 支付类型 paymentprovider paychannel channel paymentmethod paymethod paytype gateway",
	paymentNo:    "支付单号 支付编号 商户订单号 outtradeno",
	tradeNo:      "渠道交易号 支付宝交易号 交易号 渠道流水号 第三方交易号 tradeno",
	paidAt:       "支付时间 付款时间 paytime paidtime gmtpayment",
	expiresAt:    "过期时间 失效时间 到期时间 超时时间 expiretime timeexpire",
}

var (
	separators = strings.NewReplacer(" ", "", "_", "", "-", "", ".", "", "*", "", "\u200b", "", "\ufeff", "")
	remark     = regexp.MustCompile(`\(.*\)`)
	minorUnit  = regexp.MustCompile(`\((分|fen|cents?|öre|minor.*)\)`)
)

// fold undoes the ways in which one name is written.
func fold(text string) string {
	return separators.Replace(strings.ToLower(strings.TrimSpace(norm.NFKC.String(text))))
}

// layout is where a file has each column, from 1, and what it calls it.
type layout struct {
	at     [columnCount]int
	header []string
}

func (l layout) title(c column) string {
	if l.at[c] == 0 {
		return columnNames[c]
	}
	return fmt.Sprintf("%d (%s)", l.at[c], strings.TrimSpace(l.header[l.at[c]-1]))
}

// unused lists the columns that are not read.
func (l layout) unused() (titles []string) {
	for i, title := range l.header {
		if !slices.Contains(l.at[:], i+1) && strings.TrimSpace(title) != "" {
			titles = append(titles, title)
		}
	}
	return titles
}

// findLayout reads cells as a header. missing lists the required columns that they lack.
func findLayout(cells []string) (l layout, missing []string, err error) {
	l.header = slices.Clone(cells)
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = remark.ReplaceAllString(fold(cell), "")
	}
	for c := range columnCount {
		for _, name := range append([]string{fold(columnNames[c])}, strings.Fields(otherNames[c])...) {
			if i := slices.Index(names, name); i >= 0 && !slices.Contains(l.at[:], i+1) {
				if l.at[c] = i + 1; slices.Contains(names[i+1:], name) {
					err = fmt.Errorf("two columns are called %s: rename or remove the one that is not %s", cells[i], columnNames[c])
				}
				break
			}
		}
		if l.at[c] == 0 && c < sku {
			chinese, _, _ := strings.Cut(otherNames[c], " ")
			missing = append(missing, columnNames[c]+" ("+chinese+")")
		}
	}
	if l.at[amount] != 0 && minorUnit.MatchString(fold(cells[l.at[amount]-1])) {
		err = fmt.Errorf("column %s is in minor units, and amounts must be in major ones, such as 19.90", l.title(amount))
	}
	return l, missing, err
}

// standing is what a state's name says of an order.
type standing struct {
	state    order.State
	reason   order.Reason
	refunded bool
}

// An order that waits for a check is imported as paying, so that a query makes it.
var standings = func() map[string]standing {
	byName := map[string]standing{}
	for names, s := range map[string]standing{
		"created new unpaid init 待支付 未支付 待付款 未付款 已创建 新建":                                                                         {state: order.Created},
		"paying pending processing waitbuyerpay review 支付中 付款中 处理中 等待支付 等待付款 等待买家付款 待核验":                                         {state: order.Paying},
		"paid success succeeded successful completed complete finished tradesuccess tradefinished 支付成功 已支付 已付款 成功 已完成 交易成功 交易完成": {state: order.Paid},
		"failed fail failure declined payerror 支付失败 失败":                                                                          {state: order.Failed},
		"closed expired timeout tradeclosed 已关闭 关闭 交易关闭 已过期 已超时 超时关闭":                                                            {state: order.Closed, reason: order.Expired},
		"cancelled canceled 已取消 取消": {state: order.Closed, reason: order.Cancelled},
		"refunded 已退款 退款成功 全额退款":    {state: order.Paid, refunded: true},
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = s
		}
	}
	return byName
}()
