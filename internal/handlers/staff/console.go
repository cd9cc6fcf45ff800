// Package staff serves the console's pages. Each handler parses, calls one use case, and renders;
// permissions are the use case's to check.
package staff

import (
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/mux"

	"paydesk/internal/action"
	"paydesk/internal/audit"
	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/health"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
	"paydesk/internal/reconcile"
	"paydesk/internal/sso"
	"paydesk/internal/staff"
	"paydesk/internal/transition"
)

// Console is the staff's side of Paydesk.
type Console struct {
	DB          *postgres.DB
	Directory   *staff.Directory
	Transitions *transition.Service
	Actions     *action.Service
	Sealer      *audit.Sealer
	Monitor     *health.Monitor
	Bills       *reconcile.Service
	// SSO is nil if there is none.
	SSO *sso.Provider
	// Zone is for people who have not chosen their own.
	Zone      *time.Location
	PublicURL string
	Secure    bool

	sessions    *staff.Sessions
	crossOrigin *http.CrossOriginProtection
	zones       sync.Map
}

var pages = web.LoadPages("staff")

type handler func(*visit) error

// Mount adds the routes.
func (c *Console) Mount(router *mux.Router) {
	c.sessions = staff.NewSessions(c.Directory, c.Secure)
	c.sessions.ErrorFunc = func(w http.ResponseWriter, r *http.Request, err error) { c.newVisit(w, r).fail(err) }
	c.crossOrigin = http.NewCrossOriginProtection()
	_ = c.crossOrigin.AddTrustedOrigin(c.PublicURL) // For a proxy that rewrites Host. The settings were checked.

	get := func(path string, h handler) { router.Handle(path, c.serve(c.loggedIn(h))).Methods(http.MethodGet) }
	post := func(path string, h handler) { router.Handle(path, c.serve(c.loggedIn(h))).Methods(http.MethodPost) }
	get("/orders/{order_no}", c.order)
	post("/orders/{order_no}", c.reveal)
	get("/orders", c.orders)
	get("/exports/orders", c.exportOrders)
	get("/search", c.search)
	get("/users/{user_id}", c.user)
	get("/usage", c.call)
	get("/subscriptions/{subscription_no}", c.subscription)
	get("/subscriptions/{subscription_no}/actions/{name}", c.actionForm)
	post("/subscriptions/{subscription_no}/actions/{name}", c.submitAction)
	get("/orders/{order_no}/actions/{name}", c.actionForm)
	post("/orders/{order_no}/actions/{name}", c.submitAction)
	post("/orders/{order_no}/notes", c.noteOnOrder)
	post("/orders/{order_no}/cases", c.openCase)
	get("/cases", c.cases)
	get("/cases/{id}", c.oneCase)
	post("/cases/{id}/take", c.onCase(c.takeCase))
	post("/cases/{id}/hand-over", c.onCase(c.handOverCase))
	post("/cases/{id}/notes", c.onCase(c.noteOnCase))
	post("/cases/{id}/close", c.onCase(c.closeCase))
	get("/cases/{id}/actions/{name}", c.actionForm)
	post("/cases/{id}/actions/{name}", c.submitAction)
	get("/runbooks/{kind}", c.runbook)
	post("/runbooks/{kind}", c.saveRunbook)
	get("/inbox", c.inbox)
	get("/health", c.health)
	get("/health/alerts", c.alerts)
	post("/health/alerts", c.saveThresholds)
	get("/health/troubled", c.troubled)
	get("/health/troubled/export", c.exportTroubled)
	get("/incidents", c.incidents)
	get("/incidents/new", c.incidentForm)
	post("/incidents", c.saveIncident)
	get("/incidents/runs", c.runs)
	get("/incidents/runs/new", c.runForm)
	post("/incidents/runs", c.draftRun)
	get("/incidents/runs/{id}", c.run)
	post("/incidents/runs/{id}", c.requestRun)
	get("/incidents/runs/{id}/export", c.exportRun)
	post("/incidents/runs/{id}/{move}", c.steerRun)
	get("/incidents/{id}", c.incident)
	get("/incidents/{id}/edit", c.incidentForm)
	post("/incidents/{id}", c.saveIncident)
	get("/reconciliation", c.bills)
	post("/reconciliation", c.uploadBill)
	get("/reconciliation/{id}", c.bill)
	get("/reconciliation/{id}/export", c.exportBill)
	post("/views", c.saveView)
	post("/views/delete", c.deleteView)
	get("/approvals", c.approvals)
	get("/approvals/{id}", c.approval)
	post("/approvals/{id}/approve", c.decide(c.Actions.Approve))
	post("/approvals/{id}/reject", c.decide(c.Actions.Reject))
	post("/approvals/{id}/withdraw", c.withdraw)
	post("/approvals/{id}", c.collect)
	get("/audit", c.audit)
	get("/audit/export", c.exportAudit)
	get("/audit/proof", c.proof)
	get("/audit/checkpoint", c.checkpoint)
	get("/audit/entries/{id}", c.auditEntry)
	get("/audit/reports/{report}", c.report)
	get("/audit/reports/{report}/export", c.exportReport)
	get("/admin", c.adminStaff)
	get("/admin/keys", c.adminKeys)
	get("/admin/products", c.adminProducts)
	get("/admin/prices", c.adminPrices)
	get("/admin/rules", c.adminRules)
	get("/admin/actions/{name}", c.actionForm)
	post("/admin/actions/{name}", c.submitAction)
	get("/preferences", c.preferences)
	post("/preferences", c.savePreferences)
	post("/preferences/password", c.changePassword)
	post("/preferences/second-factor", c.startEnrolment)
	get("/", c.home)

	// These find for themselves how far a login has come.
	open := func(method, path string, h handler) { router.Handle(path, c.serve(h)).Methods(method) }
	open(http.MethodGet, "/login", c.loginForm)
	open(http.MethodPost, "/login", c.login)
	open(http.MethodGet, "/login/code", c.atStep(c.codeForm, staff.GiveCode))
	open(http.MethodPost, "/login/code", c.atStep(c.giveCode, staff.GiveCode))
	open(http.MethodGet, "/login/enrol", c.atStep(c.enrolForm, staff.AddFactor, staff.Complete))
	open(http.MethodPost, "/login/enrol", c.atStep(c.enrol, staff.AddFactor, staff.Complete))
	open(http.MethodGet, "/login/qr.png", c.atStep(c.qrCode, staff.AddFactor, staff.Complete))
	open(http.MethodGet, "/invite/{token}", c.inviteForm)
	open(http.MethodPost, "/invite/{token}", c.acceptInvite)
	open(http.MethodPost, "/logout", c.logout)
	if c.SSO != nil {
		open(http.MethodGet, "/login/sso", c.beginSSO)
		open(http.MethodGet, sso.CallbackPath, c.finishSSO)
	}
}

// Refuse answers with an error page.
func (c *Console) Refuse(why error) http.Handler {
	return c.sessions.LoadAndSave(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.newVisit(w, r).withSession().fail(why) }))
}

func (c *Console) serve(h handler) http.Handler {
	return c.sessions.LoadAndSave(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r).withSession()
		var err error
		if c.crossOrigin.Check(r) != nil {
			err = c.refuseCrossOrigin(v)
		} else if r.Method == http.MethodPost {
			err = web.ParseForm(r)
		}
		if err == nil {
			err = h(v)
		}
		if err != nil {
			v.fail(err)
		}
	}))
}

// refuseCrossOrigin logs the attempt only under someone's login: strangers must not be able to fill the log.
func (c *Console) refuseCrossOrigin(v *visit) error {
	why := fault.New(fault.Forbidden, "cross_origin")
	if v.Me.ID == 0 {
		return why
	}
	return audit.Refuse(v.ctx(), c.DB, v.Me.Actor, audit.Entry{Action: audit.SendForm, OrderNo: web.Path(v.r, "order_no")}, why)
}

// loggedIn lets a disabled person through, so that the use case refuses them and logs what they tried.
func (c *Console) loggedIn(h handler) handler {
	return func(v *visit) error {
		if v.Me.ID == 0 {
			return c.toLogin(v)
		}
		// Any form may carry a fresh check of identity. If that fails, so does what needs it, and the form says why.
		if proof := v.r.PostFormValue("proof"); proof != "" && !v.Me.Fresh && !v.Has("preview") {
			v.proofErr = c.Directory.Confirm(v.ctx(), v.Me, proof)
			v.Me.Fresh = v.proofErr == nil
		}
		return h(v)
	}
}

func (c *Console) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	return &visit{console: c, w: w, r: r, L: i18n.Locale{Language: web.Language(w, r, c.Secure), Zone: c.Zone, Now: c.DB.Now()}}
}

// zone keeps loaded zones, since loading one reads a file.
func (c *Console) zone(name string) *time.Location {
	if zone, ok := c.zones.Load(name); ok {
		return zone.(*time.Location)
	}
	zone, err := config.LoadZone(name)
	if err != nil {
		zone = c.Zone
	}
	c.zones.Store(name, zone)
	return zone
}
