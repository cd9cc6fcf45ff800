package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"paydesk/internal/postgres/pgtest"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

// The tests run this same binary as the program, so that it can be signalled and killed.
const asProgram = "PAYDESK_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	pgtest.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// installation is a set of settings to run commands under.
type installation struct {
	t   *testing.T
	env []string
	dir string
}

func install(t *testing.T, settings ...string) installation {
	t.Helper()
	// Not t.TempDir: as root, PostgreSQL's account could not enter its parent.
	dir := must(os.MkdirTemp("", "paydesk-data-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	env := []string{asProgram + "=1", "CONSOLE_DATA_DIR=" + dir, "CONSOLE_LISTEN=127.0.0.1:0"}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "CONSOLE_") {
			env = append(env, variable)
		}
	}
	return installation{t: t, env: append(env, settings...), dir: dir}
}

func (in installation) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), must(os.Executable()), args...)
	command.Env, command.Stdin = in.env, strings.NewReader("correct horse\n")
	return command
}

// run gives standard output, and fails the test unless the command succeeds.
func (in installation) run(args ...string) string {
	in.t.Helper()
	var problems bytes.Buffer
	command := in.command(args...)
	command.Stderr = &problems
	out, err := command.Output()
	if err != nil {
		in.t.Fatalf("%v: %v\n%s%s", args, err, out, &problems)
	}
	return string(out)
}

func (in installation) fails(want string, args ...string) {
	in.t.Helper()
	if out, err := in.command(args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		in.t.Errorf("%v: got %v and %s, want a failure that says %q", args, err, out, want)
	}
}

// process is a running command and all that it has printed.
type process struct {
	*exec.Cmd
	t      *testing.T
	mutex  sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(text []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.Write(text)
}

func (p *process) printed() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.String()
}

func (in installation) start(args ...string) *process {
	in.t.Helper()
	p := &process{Cmd: in.command(args...), t: in.t}
	p.Stdout, p.Stderr = p, p
	if err := p.Start(); err != nil {
		in.t.Fatal(err)
	}
	in.t.Cleanup(func() {
		if p.ProcessState == nil {
			p.stop()
		}
	})
	return p
}

// says waits for output that matches, and gives its group.
func (p *process) says(pattern string) (group string) {
	p.t.Helper()
	expected := regexp.MustCompile(pattern)
	eventually(p.t, pattern, func() bool { return expected.MatchString(p.printed()) || strings.Contains(p.printed(), "console:") })
	match := expected.FindStringSubmatch(p.printed())
	if match == nil {
		p.t.Fatalf("no %s in:\n%s", pattern, p.printed())
	}
	return match[1]
}

func (p *process) url() string { return p.says(`"url":"([^"]+)"`) }

func (p *process) stop() {
	p.t.Helper()
	_ = p.Process.Signal(syscall.SIGTERM)
	if err := p.Wait(); err != nil {
		p.t.Errorf("a graceful stop gave %v:\n%s", err, p.printed())
	}
}

func (p *process) kill() { _ = p.Process.Kill(); _ = p.Wait() }

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func TestEmbeddedDatabaseKeepsItsDataAndStopsWithItsParent(t *testing.T) {
	t.Parallel()
	in := install(t)
	in.run("staff", "add", "--email", "lead@example.com", "--role", "lead", "--password-stdin")
	server := in.start("serve")
	site := &rig.Rig{URL: server.url(), APIKey: strings.TrimSuffix(in.run("apikey", "create", "--name", "shop"), "\n")}
	must(site.LogIn(t.Context(), "lead@example.com", "correct horse"))
	if reply := must(site.API(t.Context(), http.MethodGet, "/users/u1/balance", "")); reply.Status != http.StatusOK {
		t.Errorf("the key made beside the running server: %+v", reply)
	}
	for _, path := range []string{"/callbacks/alipay", "/callbacks/swedbank/a/b", "/gateway.do"} {
		if reply := must(rig.Do(t.Context(), nil, http.MethodPost, site.URL+path, "")); reply.Status != http.StatusNotFound {
			t.Errorf("%s exists with no provider set up: %d", path, reply.Status)
		}
	}
	if log := server.printed(); strings.Contains(log, site.APIKey) || strings.Contains(log, "horse") {
		t.Errorf("a secret reached the log: %s", log)
	}

	server.kill()
	eventually(t, "PostgreSQL stops", func() bool {
		_, err := os.Stat(filepath.Join(in.dir, "postgres", "postmaster.pid"))
		return err != nil
	})
	export := filepath.Join(t.TempDir(), "log.csv")
	in.run("audit", "export", "--format", "csv", "--output", export)
	if log := string(must(os.ReadFile(export))); strings.Count(log, "add-staff") != 1 || !strings.Contains(log, "lead@example.com,lead,127.0.0.1,login,requested") {
		t.Errorf("after the kill the log must hold one account and its login:\n%s", log)
	}
}

func TestBadSettingsAndArgumentsAreNamed(t *testing.T) {
	t.Parallel()
	database := "CONSOLE_DATABASE_URL=" + pgtest.Empty(t)
	for setting, want := range map[string]string{
		"CONSOLE_ALIPAY_APP_ID=1":                 "CONSOLE_ALIPAY_PRIVATE_KEY_FILE",
		"CONSOLE_WEBHOOK_URL=http://127.0.0.1:1/": "CONSOLE_WEBHOOK_SECRET",
		"CONSOLE_SWEDBANK_TOKEN=x":                "CONSOLE_SWEDBANK_PAYEE_ID",
		"CONSOLE_SMTP_HOST=127.0.0.1":             "CONSOLE_SMTP_FROM",
		"CONSOLE_TIME_ZONE=Mars":                  "CONSOLE_TIME_ZONE",
		"CONSOLE_PUBLIC_URL=pay.example.com":      "CONSOLE_PUBLIC_URL",
		"CONSOLE_DATABASE_URL=mysql://x":          "postgres://",
		"CONSOLE_OIDC_CLIENT_ID=x":                "CONSOLE_OIDC_ISSUER",
		"CONSOLE_IDLE_TIMEOUT=0":                  "CONSOLE_IDLE_TIMEOUT",
		"CONSOLE_FRESH_FOR=soon":                  "CONSOLE_FRESH_FOR",
		"CONSOLE_SMTP_PORT=smtp":                  "CONSOLE_SMTP_PORT",
		"CONSOLE_KEY_DIR=/dev/null/keys":          "CONSOLE_KEY_DIR",
	} {
		install(t, database, setting).fails(want, "serve")
	}
	in := install(t, database)
	in.fails("role: Use one of", "staff", "add", "--email", "a@example.com", "--role", "boss", "--password-stdin")
	in.fails("from: Write the date", "audit", "export", "--from", "yesterday")
	in.fails("--help", "serve", "--nothing")
	in.fails(`no command "sevre"`, "sevre")
	if version, help := in.run("--version"), in.run(); !strings.Contains(version, " go1.") || !strings.Contains(help, "console demo") {
		t.Errorf("version %q, help %q", version, help)
	}
	in.run("check")
	must(pgtest.Open(t, strings.TrimPrefix(database, "CONSOLE_DATABASE_URL=")).ExecContext(t.Context(), "INSERT INTO accounts VALUES ('u1', 5)"))
	in.fails("promise 2 (Once): user u1", "check")
}

func TestCookiesAreSecureBehindHTTPS(t *testing.T) {
	t.Parallel()
	in := install(t, "CONSOLE_DATABASE_URL="+pgtest.Migrated(t), "CONSOLE_PUBLIC_URL=https://pay.example.com")
	in.run("staff", "add", "--email", "a@example.com", "--role", "agent", "--password-stdin")
	browser := rig.Person{URL: "http://" + in.start("serve", "--no-workers").says(`"listen":"([^"]+)"`)}
	cookie := must(browser.Post(t.Context(), "/login", "email", "a@example.com", "password", "correct horse")).Header.Get("Set-Cookie")
	if !strings.Contains(cookie, "; HttpOnly; Secure; SameSite=Lax") {
		t.Error(cookie)
	}
}

func TestCrashAfterClaimingADelivery(t *testing.T) {
	t.Parallel()
	keys := must(sandbox.NewKeys(t.TempDir()))
	world := sandbox.New(keys, time.Now)
	alipay, merchant, standIns := world.Alipay, world.Merchant, httptest.NewServer(world.Routes())
	defer standIns.Close()
	in := install(t, "CONSOLE_DATABASE_URL="+pgtest.Empty(t), "CONSOLE_ALIPAY_GATEWAY="+standIns.URL+"/gateway.do",
		"CONSOLE_ALIPAY_APP_ID="+sandbox.AppID, "CONSOLE_ALIPAY_SELLER_ID="+sandbox.SellerID,
		"CONSOLE_ALIPAY_PRIVATE_KEY_FILE="+keys.MerchantPrivateFile, "CONSOLE_ALIPAY_PUBLIC_KEY_FILE="+keys.AlipayPublicFile,
		"CONSOLE_WEBHOOK_URL="+standIns.URL+"/webhook", "CONSOLE_WEBHOOK_SECRET="+merchant.Secret())
	web, worker := in.start("serve", "--no-workers"), in.start("work")
	site := &rig.Rig{URL: web.url(), APIKey: strings.TrimSpace(in.run("apikey", "create", "--name", "shop"))}
	must(site.API(t.Context(), http.MethodPut, "/products/task", `{"name":"Task","amount":100,"currency":"CNY","credits":7,"webhook":true}`))
	must(site.API(t.Context(), http.MethodPost, "/orders", `{"user_id":"u1","sku":"task","order_no":"A"}`))

	var attempts atomic.Int64
	killed := make(chan struct{})
	merchant.Refuse(func(string) bool {
		if attempts.Add(1) > 1 {
			return false
		}
		worker.kill()
		close(killed)
		return true
	})
	if err := alipay.Pay(must(site.Checkout(t.Context(), "A", `{"provider":"alipay","method":"wap"}`)).No); err != nil {
		t.Fatal(err)
	}
	<-killed
	in.run("check")
	in.start("work")
	eventually(t, "delivery", func() bool {
		return strings.Count(must(site.API(t.Context(), http.MethodGet, "/orders/A", "")).Body, `"delivered"`) == 2
	})
	messages := merchant.Messages("A")
	if got := fmt.Sprint(len(messages), messages[0].Accepted, messages[1].Accepted, messages[0].ID == messages[1].ID); got != "2 false true true" {
		t.Errorf("attempts: %+v", messages)
	}
	in.run("check")
}

func TestKeysAreListedAndRevoked(t *testing.T) {
	t.Parallel()
	in := install(t, "CONSOLE_DATABASE_URL="+pgtest.Migrated(t))
	url := in.start("serve", "--no-workers").url()
	var keys []string
	for _, name := range []string{"shop", "shop", "batch"} {
		keys = append(keys, strings.TrimSpace(in.run("apikey", "create", "--name", name)))
	}
	in.fails("2 keys in use have this name", "apikey", "revoke", "--name", "shop")
	in.fails("--help", "apikey", "revoke")
	in.run("apikey", "revoke", "--id", "1")
	in.run("apikey", "revoke", "--name", "batch")
	in.fails("No such key is in use", "apikey", "revoke", "--id", "1")
	list := strings.Split(in.run("apikey", "list"), "\n")[1:]
	for i, want := range []int{http.StatusUnauthorized, http.StatusOK, http.StatusUnauthorized} {
		site := &rig.Rig{URL: url, APIKey: keys[i]}
		if got := must(site.API(t.Context(), http.MethodGet, "/users/u1/balance", "")).Status; got != want {
			t.Errorf("key %d answers %d, want %d", i+1, got, want)
		}
		if !strings.Contains(list[i], keys[i][len(keys[i])-4:]) || strings.Contains(list[i], keys[i]) || strings.HasSuffix(list[i], "-") != (want == http.StatusOK) {
			t.Errorf("key %d is listed as %s", i+1, list[i])
		}
	}
}

func TestAuditorVerifiesWithNothingButTheFileAndTheKey(t *testing.T) {
	t.Parallel()
	database := "CONSOLE_DATABASE_URL=" + pgtest.Migrated(t)
	in, offline := install(t, database), install(t, "CONSOLE_DATABASE_URL=none", "CONSOLE_DATA_DIR=/dev/null")
	file := func(name, content string) string {
		must(0, os.WriteFile(filepath.Join(in.dir, name), []byte(content), 0o600))
		return filepath.Join(in.dir, name)
	}
	in.run("apikey", "create", "--name", "first")
	in.fails("holds no key", "audit", "pubkey")
	checkpoint, key := file("checkpoint.txt", in.run("audit", "checkpoint")), in.run("audit", "pubkey")
	in.run("apikey", "create", "--name", "second")
	export := in.run("audit", "export", "--format", "jsonl")
	whole, filtered := file("whole.jsonl", export), filepath.Join(in.dir, "filtered.jsonl")
	in.run("audit", "export", "--action", "create-api-key", "--output", filtered)

	for want, args := range map[string][]string{
		"Intact: 4 entries.*Complete.*Keep this file":   {"--key", strings.TrimSpace(key), whole},
		"proves nothing more":                           {"--key", key, "--since", whole, whole},
		"Only added to: the 2 entries":                  {"--key", file("key.txt", key), "--since", checkpoint, whole},
		"Intact: 2 entries.*does NOT prove.*Only added": {"--key", key, "--since", whole, filtered},
	} {
		if out := offline.run(append([]string{"audit", "verify"}, args...)...); !regexp.MustCompile("(?s)" + want).MatchString(out) {
			t.Errorf("%v: %s", args, out)
		}
	}
	offline.fails("entry 3 was edited", "audit", "verify", "--key", key, file("edited.jsonl", strings.ReplaceAll(export, "second", "other")))
	offline.fails("entry 3 was edited", "audit", "verify", "--key", key, "--since", filepath.Join(in.dir, "edited.jsonl"), filtered)
	offline.fails("no such file", "audit", "verify", "--key", "typo.pub", whole)
	in.fails("refund, ", "audit", "export", "--action", "refunds")
	offline.fails("the later one", "audit", "verify", "--key", key, "--since", filtered, whole)
	offline.fails("carry no proof", "audit", "verify", "--key", key, file("log.csv", in.run("audit", "export")))

	stranger := install(t, database)
	stranger.run("check")
	stranger.start("serve", "--no-workers").says("(another signing key)")
	stranger.fails("another signing key", "audit", "export")
	stranger.fails("not signed by this key", "check")
}

func TestOnlyATrustedProxyNamesTheClient(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{"": ",127.0.0.1,login", "127.0.0.1/32,10.0.0.0/8": ",192.0.2.7,login"} {
		in := install(t, "CONSOLE_DATABASE_URL="+pgtest.Migrated(t), "CONSOLE_TRUSTED_PROXIES="+proxies)
		must(rig.Do(t.Context(), nil, http.MethodPost, in.start("serve", "--no-workers").url()+"/login", "", "X-Forwarded-For", "198.51.100.1, 192.0.2.7, 10.1.1.1"))
		if log := in.run("audit", "export"); !strings.Contains(log, want) {
			t.Errorf("trusting %q: %s", proxies, log)
		}
	}
}
