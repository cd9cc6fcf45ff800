package audit

import (
	"errors"
	"testing"

	"paydesk/internal/keys"
	"paydesk/internal/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestServerWhoseClockIsAheadRefusesToSeal(t *testing.T) {
	url := pgtest.Migrated(t)
	// A test cannot move this machine's clock, so the database's is put back.
	_, err := pgtest.Open(t, url).ExecContext(t.Context(), `CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz RETURN now() - interval '6 min';
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database()); END $$`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := NewSealer(pgtest.Open(t, url), keys.Keys{}).Seal(t.Context()); !errors.Is(err, ErrClock) {
		t.Errorf("got %v", err)
	}
}
