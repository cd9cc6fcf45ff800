// Package check tests the five promises against a database. It trusts none of the code that keeps them,
// and accepts work in flight that has a next attempt scheduled.
package check

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"paydesk/internal/audit"
	"paydesk/internal/postgres"
)

// Promises are the five, in order.
var Promises = []string{
	"No stranded money", "Once", "Unknown is not failed", "Nobody moves value alone", "The record can be trusted",
}

// Breach is one record that breaks a promise.
type Breach struct {
	// Promise counts from 1.
	Promise int
	Subject string
	Problem string
}

func (b Breach) String() string {
	return fmt.Sprintf("promise %d (%s): %s: %s", b.Promise, Promises[b.Promise-1], b.Subject, b.Problem)
}

// Run reports every breach in one snapshot of the database. The audit log is verified with publicKey, if one is given.
func Run(ctx context.Context, db *postgres.DB, publicKey string, report func(Breach)) error {
	tx, err := db.Long.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return fmt.Errorf("begin the check: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	for _, rule := range invariants {
		if err := rule.run(ctx, tx.Tx, report); err != nil {
			return fmt.Errorf("check for %q: %w", rule.problem, err)
		}
	}
	err = audit.Check(ctx, tx, publicKey)
	if flaw, found := errors.AsType[audit.Flaw](err); found {
		report(Breach{Promise: 5, Subject: "the audit log", Problem: string(flaw)})
		return nil
	}
	return err
}

// invariant is a query for the records that break it.
type invariant struct {
	promise int
	problem string
	query   string
}

func (i invariant) run(ctx context.Context, tx *sql.Tx, report func(Breach)) error {
	rows, err := tx.QueryContext(ctx, i.query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		breach := Breach{Promise: i.promise, Problem: i.problem}
		if err := rows.Scan(&breach.Subject); err != nil {
			return err
		}
		report(breach)
	}
	return rows.Err()
}
