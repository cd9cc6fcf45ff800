package demo

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

//go:embed storefront.html
var storefrontText string

var storefrontPage = template.Must(sandbox.Pages().Parse(storefrontText))

const (
	visitor     = "u_visitor"
	visitorMail = "you@example.com"
)

// mishap is something that a visitor can have go wrong. It holds until their next purchase.
type mishap struct {
	Name, Label, Hint string
	faults            sandbox.Faults
	receiverDown      bool
	expiresIn         int
}

var mishaps = []mishap{
	{Name: "nothing", Label: "Nothing 一切正常"},
	{Name: "lost", Label: "The notice is lost 通知丢失", Hint: "Pay and close the tab; a query finds the money. 付款后关闭页面，由查询补单。", faults: sandbox.Faults{Drop: true}},
	{Name: "repeated", Label: "The notice comes five times 通知重复五次", faults: sandbox.Faults{Repeat: 4}},
	{Name: "late", Label: "You pay after it expires 过期后才付款", expiresIn: 10,
		Hint: "It expires in 10 s. At Alipay, log in first. Wait, then pay even if expired. 订单 10 秒后过期：先登录，等待过期后再付款。"},
	{Name: "outage", Label: "The provider is down 渠道故障", Hint: "No notices, and every call fails. 没有通知，接口全部报错。", faults: sandbox.Faults{Drop: true, Busy: true}},
	{Name: "receiver", Label: "The shop's receiver is down 商户回调故障", Hint: "With Motion Plus: paid, and no video. 购买 Motion Plus：已付款但未发货。", receiverDown: true},
}

// purchase is one of the visitor's orders, with what the shop was told of it.
type purchase struct {
	rig.Order
	// Phone is the sandbox's page for a Swish request that waits.
	Phone    string
	Webhooks []string
}

// mountStorefront adds a tiny shop beside the sandbox. It uses nothing but the merchant API, as a real one would.
func mountStorefront(r *rig.Rig) {
	r.StandIns.HandleFunc("GET /shop", func(w http.ResponseWriter, request *http.Request) {
		var list struct{ Orders []purchase }
		if err := r.Call(request.Context(), http.MethodGet, "/users/"+visitor+"/orders?limit=4", "", &list); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		for i := range list.Orders {
			list.Orders[i].annotate(r.Merchant)
		}
		mails := r.Mailbox.To(visitorMail)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = storefrontPage.ExecuteTemplate(w, "shop", struct {
			Console string
			Mishaps []mishap
			Orders  []purchase
			Mails   []sandbox.Mail
		}{r.URL, mishaps, list.Orders, mails[max(0, len(mails)-3):]})
	})
	r.StandIns.HandleFunc("POST /shop", func(w http.ResponseWriter, request *http.Request) {
		chosen := mishaps[max(0, slices.IndexFunc(mishaps, func(m mishap) bool { return m.Name == request.PostFormValue("mishap") }))]
		r.SetFaults(chosen.faults)
		r.Merchant.SetDown(chosen.receiverDown)
		if what := request.PostFormValue("billing"); what != "" {
			next, err := tryBilling(request.Context(), r, what)
			if err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			http.Redirect(w, request, next, http.StatusSeeOther)
			return
		}
		var o rig.Order
		body := fmt.Sprintf(`{"user_id":%q,"email":%q,"sku":%q,"order_no":"SHOP-%s-%s","expires_in":%d,"return_url":"%s/shop","replaces":""}`,
			visitor, visitorMail, request.PostFormValue("sku"), time.Now().Format("150405"), rand.Text()[:4], cmp.Or(chosen.expiresIn, 900), r.SandboxURL)
		if err := r.Call(request.Context(), http.MethodPost, "/orders", body, &o); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		http.Redirect(w, request, o.CheckoutURL, http.StatusSeeOther)
	})
}

func (p *purchase) annotate(receiver *sandbox.Merchant) {
	for _, payment := range p.Payments {
		if payment.Method == "swish" && payment.State != "succeeded" {
			p.Phone = "/swish/" + payment.No
		}
	}
	for _, message := range receiver.All(p.No) {
		if message.Accepted {
			p.Webhooks = append(p.Webhooks, message.Type)
		}
	}
}
