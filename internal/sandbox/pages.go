package sandbox

import (
	_ "embed"
	"html/template"
	"net/http"
	"strconv"
	"time"
)

//go:embed pages.html
var pagesText string

var pages = Pages()

// Pages parses the sandbox's templates, for a page that should look like them.
func Pages() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"decimal": toYuan}).Parse(pagesText))
}

// World is all the stand-ins.
type World struct {
	Alipay   *Alipay
	Swedbank *Swedbank
	Merchant *Merchant
	Mailbox  *Mailbox
}

// New makes them, on one clock.
func New(keys Keys, now func() time.Time) World {
	return World{Alipay: NewAlipay(keys, now), Swedbank: NewSwedbank(now), Merchant: NewMerchant(), Mailbox: new(Mailbox)}
}

// SetFaults sets the switches of every provider.
func (s World) SetFaults(faults Faults) {
	s.Alipay.SetFaults(faults)
	s.Swedbank.SetFaults(faults)
}

// Routes serves Alipay at /gateway.do, Swedbank Pay at /psp, the receiver at /webhook, the cashiers, and the switches at /.
func (s World) Routes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("/gateway.do", s.Alipay.gateway)
	routes.HandleFunc("GET /bills/{day}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(Zipped(s.Alipay.Bill(r.PathValue("day")).Text()))
	})
	routes.HandleFunc("/psp/", s.Swedbank.api)
	routes.Handle("POST /webhook", s.Merchant)
	routes.HandleFunc("POST /cashier/{no}", s.Alipay.act)
	routes.HandleFunc("/subscriptions/{id}", s.Alipay.subscriptionPage)
	routes.HandleFunc("/swish/{no}", s.Swedbank.act)
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		render(w, nil, "switches", struct {
			Faults
			Down, Saved bool
		}{s.Alipay.Faults(), s.Merchant.Down(), r.URL.Query().Has("saved")})
	})
	routes.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		on := func(name string) bool { return r.PostFormValue(name) != "" }
		count := func(name string, most int) int {
			n, _ := strconv.Atoi(r.PostFormValue(name))
			return max(0, min(n, most))
		}
		s.SetFaults(Faults{
			Drop: on("drop"), Repeat: count("repeat", 20), Delay: time.Duration(count("delay", 3600)) * time.Second, Reorder: on("reorder"),
			Timeout: on("timeout"), Busy: on("busy"), LoseRefundReply: on("lose"), ShortOfFunds: on("short"), LoseSaleReply: on("lose-sale"),
		})
		s.Merchant.SetDown(on("down"))
		http.Redirect(w, r, "/?saved", http.StatusSeeOther)
	})
	return routes
}

// choose does what the buyer picked at a cashier, and reports whether they go back to the shop.
func choose(p Provider, r *http.Request) (back bool, err error) {
	switch no := r.PathValue("no"); r.PostFormValue("do") {
	case "pay":
		err = p.Pay(no)
		return err == nil, err
	case "pay-and-leave":
		return false, p.Pay(no)
	case "pay-late":
		err = p.PayLate(no)
		return err == nil, err
	case "abandon":
		err = p.Abandon(no)
		return err == nil, err
	}
	return false, nil
}

// act is the form of Alipay's cashier.
func (a *Alipay) act(w http.ResponseWriter, r *http.Request) {
	no := r.PathValue("no")
	back, err := choose(a, r)
	if r.PostFormValue("do") == "log-in" {
		err = a.LogIn(no)
	}
	if back {
		http.Redirect(w, r, a.Trade(no).ReturnURL+"?out_trade_no="+no, http.StatusSeeOther)
		return
	}
	a.cashier(w, no, err)
}

func (a *Alipay) cashier(w http.ResponseWriter, no string, problem error) {
	render(w, problem, "cashier", struct {
		Trade
		Problem error
	}{a.Trade(no), problem})
}

// act is the hosted page, and the buyer's Swish app.
func (s *Swedbank) act(w http.ResponseWriter, r *http.Request) {
	back, err := choose(s, r)
	p := s.Payment(r.PathValue("no"))
	if back {
		http.Redirect(w, r, p.CompleteURL, http.StatusSeeOther)
		return
	}
	render(w, err, "swish", struct {
		SwishPayment
		Paid    bool
		Problem error
	}{p, p.books().Paid > 0, err})
}

func render(w http.ResponseWriter, problem error, name string, view any) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if problem != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = pages.ExecuteTemplate(w, name, view)
}
