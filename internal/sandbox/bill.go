package sandbox

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"
)

// Bill is one day of Alipay's books.
type Bill struct {
	Day   time.Time
	Lines []BillLine
}

// BillLine is a payment or, with a RefundNo, a refund.
type BillLine struct {
	OutTradeNo, TradeNo, RefundNo, Subject string
	Fen                                    int64
	At                                     time.Time
}

func (a *Alipay) billAddress(host, day string) result {
	if day >= a.now().In(chinaTime).Format(time.DateOnly) || a.Bill(day).Lines == nil {
		return failure("isp.bill_not_exist", "账单不存在")
	}
	return result{Code: "10000", Msg: "Success", BillURL: "http://" + host + "/bills/" + day}
}

// Bill lists what was paid and refunded on a day, such as 2027-03-31.
func (a *Alipay) Bill(day string) (b Bill) {
	b.Day, _ = time.ParseInLocation(time.DateOnly, day, chinaTime)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, t := range a.trades {
		add := func(refundNo string, fen int64, at time.Time) {
			if at.In(chinaTime).Format(time.DateOnly) == day && t.Agent.Proof == "" {
				b.Lines = append(b.Lines, BillLine{t.OutTradeNo, t.TradeNo, refundNo, t.Subject, fen, at})
			}
		}
		add("", toFen(t.Amount), t.PaidAt)
		for no, fen := range t.Refunds {
			add(no, fen, t.RefundedAt[no])
		}
	}
	slices.SortFunc(b.Lines, func(x, y BillLine) int { return cmp.Or(x.At.Compare(y.At), strings.Compare(x.TradeNo, y.TradeNo)) })
	return b
}

// Text is the bill's detail file, before it is encoded.
func (b Bill) Text() string {
	const stamp = "2006年01月02日 15:04:05"
	var text strings.Builder
	fmt.Fprintf(&text, "#支付宝业务明细查询\r\n#账号：[%s0156]\r\n#起始日期：[%s]   终止日期：[%s]\r\n#-----业务明细列表-----\r\n", SellerID, b.Day.Format(stamp), b.Day.AddDate(0, 0, 1).Format(stamp))
	text.WriteString("支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,门店编号,门店名称,操作员,终端号,对方账户,订单金额（元）,商家实收（元）,支付宝红包（元）,集分宝（元）," +
		"支付宝优惠（元）,商家优惠（元）,券核销金额（元）,券名称,商家红包消费金额（元）,卡消费金额（元）,退款批次号/请求号,服务费（元）,分润（元）,备注\r\n")
	count, sum := map[string]int{}, map[string]int64{}
	for _, line := range b.Lines {
		kind, amount, at := "交易", toYuan(line.Fen), line.At.In(chinaTime).Format(timeLayout)
		if line.RefundNo != "" {
			kind, amount = "退款", "-"+amount
		}
		count[kind], sum[kind] = count[kind]+1, sum[kind]+line.Fen
		fmt.Fprintf(&text, "%s\t,%s\t,%s\t,%s,%s,%s,\t,\t,\t,\t,*某(buy***@example.com)\t,%s,%s,0.00,0.00,0.00,0.00,0.00,,0.00\t,0.00,%s\t,0.00,0.00,\r\n",
			line.TradeNo, line.OutTradeNo, kind, line.Subject, at, at, amount, amount, line.RefundNo)
	}
	fmt.Fprintf(&text, "#-----业务明细列表结束-----\r\n#交易合计：%d笔，商家实收共%s元，商家优惠共0.00元\r\n#退款合计：%d笔，商家实收退款共-%s元，商家优惠退款共0.00元\r\n#导出时间：[%s]\r\n",
		count["交易"], toYuan(sum["交易"]), count["退款"], toYuan(sum["退款"]), b.Day.Add(30*time.Hour).Format(stamp))
	return text.String()
}

// GBK encodes text as Alipay does.
func GBK(text string) string {
	encoded, _ := simplifiedchinese.GB18030.NewEncoder().String(text)
	return encoded
}

// Zipped packs a detail file behind a summary, as Alipay's download has them.
func Zipped(detail string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, file := range [][2]string{{"业务明细(汇总).csv", "#支付宝业务汇总查询\r\n"}, {"业务明细.csv", detail}} {
		entry, _ := archive.CreateHeader(&zip.FileHeader{Name: GBK(SellerID + "0156_" + file[0]), NonUTF8: true, Method: zip.Deflate})
		_, _ = io.WriteString(entry, GBK(file[1]))
	}
	_ = archive.Close()
	return packed.Bytes()
}
