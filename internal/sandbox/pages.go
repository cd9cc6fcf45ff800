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

var pages = template.Must(template.New("").Parse(pagesText))

// Handler serves the gateway at /gateway.do, the receiver at /webhook, the cashier, and the switches at /.
func Handler(a *Alipay, m *Merchant) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/gateway.do", a.gateway)
	routes.Handle("POST /webhook", m)
	routes.HandleFunc("POST /cashier/{no}", a.act)
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		render(w, http.StatusOK, "switches", struct {
			Faults
			Down, Saved bool
		}{a.Faults(), m.Down(), r.URL.Query().Has("saved")})
	})
	routes.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		on := func(name string) bool { return r.PostFormValue(name) != "" }
		count := func(name string, most int) int {
			n, _ := strconv.Atoi(r.PostFormValue(name))
			return max(0, min(n, most))
		}
		a.SetFaults(Faults{
			Drop: on("drop"), Repeat: count("repeat", 20), Delay: time.Duration(count("delay", 3600)) * time.Second,
			Reorder: on("reorder"), Timeout: on("timeout"), Busy: on("busy"), LoseRefundReply: on("lose"), ShortOfFunds: on("short"),
		})
		m.SetDown(on("down"))
		http.Redirect(w, r, "/?saved", http.StatusSeeOther)
	})
	return routes
}

// act is the cashier's form.
func (a *Alipay) act(w http.ResponseWriter, r *http.Request) {
	no, choice := r.PathValue("no"), r.PostFormValue("do")
	do := map[string]func(string) error{"pay": a.Pay, "pay-and-leave": a.Pay, "pay-late": a.PayLate, "log-in": a.LogIn, "abandon": a.Abandon}[choice]
	if do == nil {
		http.Error(w, "unknown choice", http.StatusBadRequest)
		return
	}
	err := do(no)
	if err == nil && choice == "pay" {
		http.Redirect(w, r, a.Trade(no).ReturnURL+"?out_trade_no="+no, http.StatusSeeOther)
		return
	}
	a.cashier(w, no, err)
}

func (a *Alipay) cashier(w http.ResponseWriter, no string, problem error) {
	status := http.StatusOK
	if problem != nil {
		status = http.StatusBadRequest
	}
	render(w, status, "cashier", struct {
		Trade
		Problem error
	}{a.Trade(no), problem})
}

func render(w http.ResponseWriter, status int, name string, view any) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pages.ExecuteTemplate(w, name, view)
}
