package audit

// The actions that are logged outside a request. A request is logged under its action's own name, which the
// command line shares where it does the same.
const (
	Login           = "login"
	Logout          = "logout"
	ConfirmIdentity = "confirm-identity"
	SetPassword     = "set-password"
	SetFactor       = "set-second-factor"
	SendForm        = "send-form"
	ViewOrder       = "view-order"
	ViewUser        = "view-user"
	Reveal          = "reveal-contact"
	ListOrders      = "list-orders"
	ExportOrders    = "export-orders"
	Search          = "search"
	ViewRequests    = "view-requests"
	Decide          = "decide-request"
	Collect         = "collect-secret"
	RefundResult    = "refund-result"
	ViewCases       = "view-cases"
	ViewInbox       = "view-inbox"
	AddNote         = "add-note"
	OpenCase        = "open-case"
	AssignCase      = "assign-case"
	CloseCase       = "close-case"
	EditRunbook     = "edit-runbook"
	ViewAudit       = "view-audit"
	ExportAudit     = "export-audit"
	ExportReport    = "export-report"
	TakeCheckpoint  = "take-checkpoint"
	ViewAdmin       = "view-admin"
	AddStaff        = "add-staff"
	RetryMessages   = "retry-messages"
	SetPreferences  = "set-preferences"
	ViewHealth      = "view-health"
	SetThresholds   = "set-thresholds"
	ViewIncidents   = "view-incidents"
	SetIncident     = "set-incident"
	DraftRun        = "draft-run"
	SteerRun        = "steer-run"
	Reconcile       = "reconcile"
	Import          = "import"
	PutPrice        = "put-price"
	SetLimits       = "set-limits"

	DisableStaff  = "disable-staff"
	ResetFactor   = "reset-second-factor"
	ResetPassword = "reset-password"
	CreateKey     = "create-api-key"
	RevokeKey     = "revoke-api-key"
	PutProduct    = "put-product"
	EraseBuyer    = "erase-buyer"
)

// Actions lists the names above that no request has.
var Actions = []string{
	RefundResult, AddNote, OpenCase, AssignCase, CloseCase, EditRunbook, Reveal, ViewOrder, ViewUser, ViewCases, ViewInbox,
	Login, Logout, ConfirmIdentity, SetPassword, SetFactor, SendForm, ListOrders, Search, ViewRequests, Decide, Collect,
	ViewAudit, ExportAudit, ExportOrders, ExportReport, TakeCheckpoint, ViewAdmin, AddStaff, RetryMessages, SetPreferences,
	ViewHealth, SetThresholds, ViewIncidents, SetIncident, DraftRun, SteerRun, Reconcile, Import, PutPrice, SetLimits,
}
