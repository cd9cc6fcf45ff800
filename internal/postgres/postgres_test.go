package postgres_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"paydesk/internal/postgres"
	"paydesk/internal/postgres/pgtest"
	"paydesk/migrations"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func withTable(t *testing.T, url string) *postgres.DB {
	t.Helper()
	db := pgtest.Open(t, url)
	if _, err := db.ExecContext(t.Context(), "CREATE TABLE notes (body text UNIQUE, detail json)"); err != nil {
		t.Fatal(err)
	}
	return db
}

func count(t *testing.T, db *postgres.DB, table string) (n int) {
	t.Helper()
	if err := db.Read(t.Context(), &n, "SELECT to_json(count(*)) FROM "+table); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestSlowWriteIsStoppedByTheServerAndNeverCommits(t *testing.T) {
	url := pgtest.Empty(t)
	db := withTable(t, url)
	hasty := postgres.OpenWithLimit(t, url, 100*time.Millisecond)
	_, err := hasty.ExecContext(t.Context(), "INSERT INTO notes SELECT 'late' FROM pg_sleep(0.3)")
	if err == nil || !strings.Contains(err.Error(), "statement timeout") {
		t.Fatalf("got %v, want the server's timeout", err)
	}
	time.Sleep(400 * time.Millisecond)
	if n := count(t, db, "notes"); n != 0 {
		t.Fatal("the timed-out insert committed")
	}
}

func TestEachPoolHasItsLimits(t *testing.T) {
	db := pgtest.Open(t, pgtest.Empty(t))
	const limits = "SELECT current_setting('statement_timeout') || ' ' || current_setting('lock_timeout')"
	var request, long, queue string
	err := errors.Join(db.QueryRowContext(t.Context(), limits).Scan(&request),
		db.Long.QueryRowContext(t.Context(), limits).Scan(&long), db.Queue.QueryRowContext(t.Context(), limits).Scan(&queue))
	if err != nil || request != "10s 5s" || long != "0 0" || queue != "90s 45s" {
		t.Fatalf("request %q, long %q, queue %q, error %v", request, long, queue, err)
	}
}

func TestLongPoolOutlastsTheDriversReadTimeout(t *testing.T) {
	db := pgtest.Open(t, pgtest.Empty(t)+"&read_timeout=50ms")
	if _, err := db.Long.ExecContext(t.Context(), "SELECT pg_sleep(0.2)"); err != nil {
		t.Fatal(err)
	}
}

func TestLateReplyIsNeverTakenForTheNextOne(t *testing.T) {
	db := pgtest.Open(t, pgtest.Empty(t))
	statement, err := db.DB.DB.PrepareContext(t.Context(), "SELECT $1::text FROM pg_sleep($2)")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = statement.Close() }()
	var got string
	short, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := statement.QueryRowContext(short, "first", 0.08).Scan(&got); err == nil {
		t.Fatal("the slow call did not time out")
	}
	if err := statement.QueryRowContext(t.Context(), "second", 0).Scan(&got); err != nil || got != "second" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestSwallowedErrorFailsTheCommit(t *testing.T) {
	db := withTable(t, pgtest.Empty(t))
	err := db.InTx(t.Context(), func(tx *postgres.Tx) error {
		tx.Write("INSERT INTO notes VALUES ('kept?')")
		_ = tx.Read(t.Context(), new(int), "SELECT to_json(1/0)")
		return nil
	})
	if err == nil || count(t, db, "notes") != 0 {
		t.Fatalf("got %v for a transaction that rolled back", err)
	}
}

func TestQueuedWritesShareOneTripAndFailTogether(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.Empty(t))
	db := withTable(t, proxy.URL)
	write := func(bodies ...string) error {
		return db.InTx(t.Context(), func(tx *postgres.Tx) error {
			for _, body := range bodies {
				tx.Write("INSERT INTO notes VALUES (?)", body)
			}
			return nil
		})
	}
	before := proxy.Trips()
	if err := write("a", "b", "c"); err != nil || proxy.Trips()-before != 1 {
		t.Fatalf("%d trips, want 1; error %v", proxy.Trips()-before, err)
	}
	if err := write("d", "a"); err == nil || count(t, db, "notes") != 3 {
		t.Fatalf("got %v; a failed write must undo its neighbours", err)
	}
}

func TestSharedReadsGetTheirOwnAnswers(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.Empty(t))
	db := pgtest.Open(t, proxy.URL)
	const readers = 60
	var group sync.WaitGroup
	for _, failing := range []int{-1, 30} {
		before := proxy.Trips()
		for i := range readers {
			group.Go(func() {
				var got int
				err := db.ReadShared(t.Context(), &got, "SELECT to_json(? + 0 / ?) FROM pg_sleep(0.0001) WHERE ? <> 7", i, i-failing, i)
				if (err != nil) != (i == failing || i == 7) || errors.Is(err, postgres.ErrNotFound) != (i == 7) || (err == nil && got != i) {
					t.Errorf("reader %d got %d, error %v", i, got, err)
				}
			})
		}
		group.Wait()
		t.Logf("%d round trips for %d reads", proxy.Trips()-before, readers)
	}
}

func TestAwkwardTextStaysText(t *testing.T) {
	db := withTable(t, pgtest.Empty(t))
	for _, text := range []string{`it's ? $1 ?0`, `\u0000`, `\'; DROP TABLE notes; --`, "订单\n%_"} {
		var got struct{ Body, Detail string }
		err := db.InTx(t.Context(), func(tx *postgres.Tx) error {
			tx.Write("INSERT INTO notes VALUES (?, ?)", text, postgres.JSON(text))
			return tx.Read(t.Context(), &got, "SELECT to_json(n) FROM notes n WHERE body = ?", text)
		})
		if err != nil || got.Body != text || got.Detail != text {
			t.Errorf("%q came back as %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"a\x00b", "a\xffb"} {
		if postgres.Storable(text) || postgres.Excerpt(text, 9) != "ab" {
			t.Errorf("%q passes as storable, or is not cleaned", text)
		}
	}
}

func TestNoQueryFailsAfterARestart(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.Empty(t))
	db := withTable(t, proxy.URL)
	var warm sync.WaitGroup
	for range 5 {
		warm.Go(func() { _, _ = db.ExecContext(t.Context(), "SELECT pg_sleep(0.05)") })
	}
	warm.Wait()
	proxy.Cut()
	time.Sleep(150 * time.Millisecond)
	for range 5 {
		if _, err := db.ExecContext(t.Context(), "SELECT 2"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"host=db password=hunter2", "mysql://u:hunter2@db/x", "postgres://u:hunter2%zz@db/x",
		"postgres://:hunter2@db/x", "postgres://u:hunter2@db/x?sslmode=maybe",
	} {
		if _, err := postgres.Open(t.Context(), url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestTLSIsVerifiedUnlessTheServerIsLocal(t *testing.T) {
	remote, err := postgres.ParseURL("postgres://u@db.example/x")
	if err != nil || remote.TLSConfig == nil || remote.TLSConfig.InsecureSkipVerify || remote.TLSConfig.ServerName != "db.example" {
		t.Errorf("remote server: %+v, %v", remote.TLSConfig, err)
	}
	for _, url := range []string{"postgres://u@localhost/x", "postgres://u@[::1]:5432/x", "postgres://u@/x?host=/run/postgresql/.s.PGSQL.5432"} {
		if local, err := postgres.ParseURL(url); err != nil || local.TLSConfig != nil {
			t.Errorf("%s: TLS demanded, or %v", url, err)
		}
	}
}

func TestServersThatStartTogetherMigrateOnce(t *testing.T) {
	url := pgtest.Empty(t)
	var racers sync.WaitGroup
	for range 4 {
		db := pgtest.Open(t, url)
		racers.Go(func() {
			if err := db.Migrate(t.Context(), migrations.Files); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if db := pgtest.Open(t, url); count(t, db, "orders")+count(t, db, "river_job") != 0 {
		t.Fatal("a new database is not empty")
	}
}

func TestInterruptedMigrationRunsAgain(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.Empty(t))
	db := pgtest.Open(t, proxy.URL)
	files := fstest.MapFS{"001.sql": {Data: []byte("CREATE TABLE notes (body text DEFAULT '?')")}}
	proxy.CutAt("INSERT INTO migrations")
	if err := db.Migrate(t.Context(), files); err == nil {
		t.Fatal("the cut went unnoticed")
	}
	proxy.CutAt("")
	if err := db.Migrate(t.Context(), files); err != nil || count(t, db, "notes") != 0 {
		t.Fatal(err)
	}
	if err := db.Migrate(t.Context(), fstest.MapFS{}); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Fatalf("an older program got %v", err)
	}
}
