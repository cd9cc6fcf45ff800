// Package authz is the one table of who may do what. What it does not list is denied.
package authz

import "slices"

// Role is a staff member's job.
type Role string

// The roles.
const (
	Agent   Role = "agent"
	Lead    Role = "lead"
	Auditor Role = "auditor"
	Admin   Role = "admin"
)

// Roles lists every role.
var Roles = []Role{Agent, Lead, Auditor, Admin}

// Permission is something that a role may be allowed.
type Permission string

// The permissions.
const (
	ReadOrders Permission = "orders.read"
	// Repair covers what moves no value and runs at once, notes and work on cases included.
	Repair Permission = "orders.repair"
	// Request covers asking for an action that a lead must approve.
	Request      Permission = "requests.make"
	Approve      Permission = "requests.approve"
	CloseOrder   Permission = "orders.close"
	EditRunbooks Permission = "runbooks.edit"
	// Operate covers incidents, bulk runs, alert thresholds and uploading bills. ReadHealth covers health and reconciliation.
	Operate      Permission = "operations.run"
	ReadHealth   Permission = "operations.read"
	ReadAudit    Permission = "audit.read"
	ExportAudit  Permission = "audit.export"
	ExportOrders Permission = "orders.export"
	// Reveal shows a buyer's e-mail, phone or payer account unmasked.
	Reveal Permission = "contacts.reveal"
	// ReadChanges covers reading admins' requests, and Administer making them.
	ReadChanges Permission = "changes.read"
	Administer  Permission = "admin"
	Preferences Permission = "preferences.set"
)

var table = map[Role][]Permission{
	Agent:   {ReadOrders, Reveal, Repair, Request, Preferences},
	Lead:    {ReadOrders, ExportOrders, Reveal, Repair, Request, Approve, CloseOrder, EditRunbooks, Operate, ReadHealth, ReadChanges, Preferences},
	Auditor: {ReadOrders, ExportOrders, ReadHealth, ReadAudit, ExportAudit, ReadChanges, Preferences},
	Admin:   {Administer, ReadChanges, Preferences},
}

// Actor is the person behind a call, as the database knows them now.
type Actor struct {
	ID       int64  `json:"id"`
	Email    string `json:"email"`
	Role     Role   `json:"role"`
	Disabled bool   `json:"disabled"`
	// Address is where the call came from.
	Address string `json:"-"`
	// Fresh is set if they showed who they are a short while ago.
	Fresh bool `json:"-"`
}

// Can reports whether the actor holds the permission.
func (a Actor) Can(p Permission) bool { return !a.Disabled && slices.Contains(table[a.Role], p) }

// Operator is whoever holds the command line. They are outside the table, but not outside the audit log.
var Operator = Actor{Email: "command line"}

// System is Paydesk's own timers.
var System = Actor{Email: "system"}
