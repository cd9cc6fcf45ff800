package report

import (
	"slices"

	"paydesk/internal/export"
)

// In each query, ?0 and ?1 are the start and the end of the period, and ?2 is now.
const (
	inPeriod = " at >= ?0 AND at < ?1 "
	// moved is the value that left: grants that were made, and refunds that the provider confirmed.
	moved = `WITH moved AS (SELECT at, user_id, requester, approver, currency, amount, CASE action WHEN 'compensate' THEN 'grant' ELSE 'refund' END AS kind,
		greatest(credits, 0) AS credits, greatest(days, 0) AS days FROM audit WHERE action IN ('compensate', 'refund-result') AND outcome = 'done' AND` + inPeriod + ") "
	sums = " count(*) AS times, sum(credits) AS credits, sum(days) AS days, sum(amount) AS amount, currency "
)

var (
	person     = export.Column{Name: "person"}
	times      = export.Column{Name: "times", Kind: export.Count}
	last       = export.Column{Name: "last", Kind: export.Time}
	zone       = export.Column{Name: "time_zone", Kind: export.Zone}
	sumColumns = []export.Column{
		{Name: "kind"}, times, {Name: "credits", Kind: export.Count}, {Name: "days", Kind: export.Count}, {Name: "amount", Kind: export.Money}, {Name: "currency"},
	}
)

type definition struct {
	name    string
	columns []export.Column
	query   string
}

var definitions = []definition{
	{"value", append([]export.Column{person, {Name: "part"}}, sumColumns...), moved + `SELECT person, part, kind,` + sums + `FROM moved,
		LATERAL (VALUES (requester, CASE approver WHEN '' THEN 'alone' ELSE 'requested' END), (approver, 'approved')) p (person, part)
		WHERE person <> '' GROUP BY person, part, kind, currency ORDER BY person, part, kind, currency`},

	{"pairs", []export.Column{
		{Name: "requester"}, {Name: "approver"}, times, {Name: "share", Kind: export.Serial}, {Name: "reverse", Kind: export.Serial}, last, zone,
	}, `WITH pairs AS (SELECT requester, approver, count(*) AS times, max(at) AS last FROM audit WHERE outcome = 'approved'
			AND (order_no = '' OR target = '') /* A bulk run counts once. */ AND` + inPeriod + `GROUP BY 1, 2)
		SELECT * FROM (SELECT *, round(100 * times / sum(times) OVER (PARTITION BY requester)) AS share,
			coalesce((SELECT times FROM pairs r WHERE (r.requester, r.approver) = (p.approver, p.requester)), 0) AS reverse FROM pairs p) p
		WHERE times + reverse > 1 ORDER BY times DESC, requester, approver`},

	{"beneficiaries", slices.Concat([]export.Column{{Name: "user_id"}}, sumColumns, []export.Column{{Name: "requesters"}, last, zone}),
		moved + `SELECT * FROM (SELECT user_id, kind,` + sums + `, string_agg(DISTINCT requester, ' ') AS requesters, max(at) AS last,
			sum(count(*)) OVER (PARTITION BY user_id) AS in_all FROM moved GROUP BY user_id, kind, currency) b
		WHERE in_all > 1 ORDER BY in_all DESC, user_id, kind, currency`},

	{"refusals", []export.Column{person, {Name: "action"}, {Name: "why"}, {Name: "message"}, times, last, zone},
		`SELECT actor AS person, action, detail AS why, message, count(*) AS times, max(at) AS last FROM audit WHERE outcome = 'refused' AND` + inPeriod +
			"GROUP BY 1, 2, 3, 4 ORDER BY times DESC, 1, 2, 3"},

	{"roles", []export.Column{
		person, {Name: "role"}, {Name: "since", Kind: export.Time}, {Name: "until", Kind: export.Time}, zone, {Name: "given_by"}, {Name: "approver"},
	}, `SELECT * FROM (SELECT target AS person, substring(after FROM 'role=(\w+)') AS role, action, at AS since,
			lead(at) OVER (PARTITION BY target ORDER BY id) AS until, coalesce(nullif(requester, ''), actor) AS given_by, approver
		FROM audit WHERE action IN ('add-staff', 'invite', 'change-role', 'disable-staff', 'enable-staff') AND outcome = 'done') spells
		WHERE action <> 'disable-staff' AND since < ?1 AND coalesce(until >= ?0, true) ORDER BY person, since`},

	{"dormant", []export.Column{person, {Name: "role"}, {Name: "idle_days", Kind: export.Serial}, {Name: "last_login", Kind: export.Time}, {Name: "created", Kind: export.Time}, zone},
		`SELECT * FROM (SELECT email AS person, role, last_login_at AS last_login, created_at AS created,
			extract(day FROM CAST(?2 AS timestamptz) - coalesce(last_login_at, created_at)) AS idle_days FROM staff WHERE NOT disabled) s
		WHERE idle_days >= 30 OR last_login IS NULL ORDER BY idle_days DESC, person`},
}
