package scenario

import (
	"image/png"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/pquerna/otp/totp"
	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/config"
	"paydesk/internal/rig"
)

func needsSecondFactor(c *config.Config) { c.SignIn.Require2FA = true }

func (w *world) browser() person {
	return person{rig.Person{URL: w.URL, Jar: must(cookiejar.New(nil))}, w}
}

func (p person) logIn(email string) rig.Reply {
	return p.post("/login", "email", email, "password", password)
}

func (p person) sentTo(path string) string { return p.get(path).Header.Get("Location") }

// code is the next one of an authenticator. It moves the clock on, as a person would wait.
func (w *world) code(secret string) string {
	w.Clock.Set(w.Clock.Now().Add(31 * time.Second))
	return must(totp.GenerateCode(secret, w.Clock.Now()))
}

var (
	appSecret    = regexp.MustCompile(`secret=([A-Z2-7]{32})`)
	recoveryCode = regexp.MustCompile(`(?:[A-Z2-7]{4}-){3}[A-Z2-7]{4}`)
)

func (p person) enrol() (secret string, recovery []string) {
	p.w.t.Helper()
	secret = appSecret.FindStringSubmatch(p.get("/login/enrol").Body)[1]
	p.sees("/login/enrol", secret)
	return secret, recoveryCode.FindAllString(p.post("/login/enrol", "code", p.w.code(secret)).Body, -1)
}

func (w *world) ageLogins(column, by string) {
	w.exec("UPDATE sessions SET "+column+" = "+column+" - CAST(? AS interval)", by)
}

func TestPasswordAloneOpensNothing(t *testing.T) {
	w := newWorld(t, needsSecondFactor)
	lead := w.staff("lead")
	closed := func(p person, step string) {
		for _, route := range w.routes() {
			method, path, _ := strings.Cut(route, " ")
			if who := allowed[route]; who != anyone && !strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, step) && path != "/logout" && (step == "/login/code" || path != "/login/qr.png") {
				reply := must(rig.Do(w.ctx, p.Jar, method, w.URL+variable.ReplaceAllString(path, "1"), ""))
				equal(w, route+" leads to "+step, strings.HasPrefix(reply.Header.Get("Location"), step), true)
			}
		}
	}
	closed(lead, "/login/enrol")
	must(png.Decode(strings.NewReader(lead.get("/login/qr.png").Body)))
	equal(w, "a wrong code", lead.post("/login/enrol", "code", "000000").Status, http.StatusBadRequest)
	thief := w.browser()
	thief.logIn(lead.Email)
	thiefsSecret := appSecret.FindStringSubmatch(thief.get("/login/enrol").Body)[1]

	secret, recovery := lead.enrol()
	equal(w, "recovery codes", len(recovery), 10)
	lead.sees("/preferences", "10 recovery codes")
	thief.post("/login/enrol", "code", w.code(thiefsSecret))
	equal(w, "the other login", thief.sentTo("/orders"), "/login?next=%2Forders")
	thief.logIn(lead.Email)
	closed(thief, "/login/code")

	stored := w.text("SELECT (SELECT string_agg(s::text, '') FROM staff s) || (SELECT string_agg(s::text, '') FROM sessions s) || (SELECT string_agg(a::text, '') FROM audit a)")
	for _, plain := range []string{secret, thiefsSecret, strings.ReplaceAll(recovery[0], "-", "")} {
		equal(w, "a secret is stored in the clear", strings.Contains(stored, plain), false)
	}
}

func TestNoCodeIsAcceptedTwice(t *testing.T) {
	w := newWorld(t, needsSecondFactor)
	lead, other := w.staff("lead"), w.anotherServer()
	secret, recovery := lead.enrol()
	race := func(code string) int64 {
		var admitted atomic.Int64
		var tries []func()
		for _, server := range []string{w.URL, other, w.URL, other} {
			p := w.browser()
			p.URL = server
			equal(w, "after the password", p.post("/login", "email", lead.Email, "password", password, "next", "/cases").Header.Get("Location"), "/login/code?next=%2Fcases")
			tries = append(tries, func() {
				if p.post("/login/code", "code", code, "next", "/cases").Header.Get("Location") == "/cases" {
					admitted.Add(1)
				}
			})
		}
		together(tries...)
		w.exec("DELETE FROM login_attempts")
		return admitted.Load()
	}
	equal(w, "the code that set it up", race(must(totp.GenerateCode(secret, w.Clock.Now()))), 0)
	code := w.code(secret)
	equal(w, "a new code", race(code[:3]+" "+code[3:]), 1)
	equal(w, "the one before it", race(must(totp.GenerateCode(secret, w.Clock.Now().Add(-30*time.Second)))), 0)
	equal(w, "one from the future", race(must(totp.GenerateCode(secret, w.Clock.Now().Add(5*time.Minute)))), 0)
	equal(w, "a recovery code", race(strings.ToLower(recovery[3])), 1)

	guesser := w.browser()
	for range 5 {
		guesser.logIn(lead.Email)
		guesser.post("/login/code", "code", "123456")
	}
	equal(w, "after five guesses", guesser.post("/login/code", "code", w.code(secret)).Status, http.StatusTooManyRequests)
}

func TestApprovingNeedsAFreshCheckOfIdentity(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paid("u1", "credits")
	agent, byPassword, byCode := w.staff("agent"), w.staff("lead"), w.staff("lead2")
	secret, _ := byCode.enrol()
	w.ageLogins("verified_at", "16 minutes")
	for lead, proof := range map[person]string{byPassword: password, byCode: w.code(secret)} {
		request := agent.askCredits(no, "5")
		lead.sees(request, "Your last check of identity is too old")
		for _, wrong := range []string{"", "000000", map[person]string{byCode: password}[lead]} {
			reply := lead.post(request+"/approve", "comment", "kept", "proof", wrong)
			w.holds(reply.Body, ">kept</textarea>", `name="proof"`)
		}
		equal(w, "with no proof", w.requestState(request), "pending")
		lead.post(request+"/approve", "proof", proof)
		equal(w, "with it", w.requestState(request), "done granted")
		lead.approve(agent.askCredits(no, "6"))
	}
	equal(w, "replacing a factor from an old login", agent.sentTo("/login/enrol"), "/preferences")
	equal(w, "changing a password from one", agent.post("/preferences/password", "password", "another one").Status, http.StatusBadRequest)
}

func TestIdleLoginEnds(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	for range 3 {
		w.ageLogins("seen_at", "29 minutes")
		equal(w, "in use", agent.get("/orders").Status, http.StatusOK)
	}
	w.ageLogins("seen_at", "31 minutes")
	equal(w, "idle", agent.sentTo("/orders"), "/login?next=%2Forders")
}

func TestNewPasswordEndsOtherLogins(t *testing.T) {
	w := newWorld(t)
	agent, elsewhere := w.staff("agent"), w.browser()
	elsewhere.logIn(agent.Email)
	w.ageLogins("verified_at", "14 minutes")
	w.ageLogins("expires_at", "11 hours")
	agent.post("/preferences/password", "password", "another one")
	equal(w, "this login", agent.get("/orders").Status, http.StatusOK)
	equal(w, "logins made fresher or longer", w.text("SELECT count(*) FROM sessions WHERE verified_at > now() - interval '13 min' OR expires_at > now() + interval '1 h'"), "0")
	equal(w, "the other", elsewhere.get("/orders").Status, http.StatusSeeOther)
	equal(w, "the old password", elsewhere.logIn(agent.Email).Status, http.StatusUnauthorized)
}

func TestLoginInFlightDoesNotOutliveAReset(t *testing.T) {
	w := newWorld(t)
	admin, agent, thief := w.staff("admin"), w.staff("agent"), w.browser()
	// A slow hash holds the login between its check and its session.
	w.exec("UPDATE staff SET password_hash = ? WHERE email = ?", string(must(bcrypt.GenerateFromPassword([]byte(password), 13))), agent.Email)
	together(func() { thief.logIn(agent.Email) }, func() {
		time.Sleep(60 * time.Millisecond)
		admin.post("/admin/actions/reset-password", "email", agent.Email, "reason", "stolen")
	})
	equal(w, "the login", thief.get("/orders").Status, http.StatusSeeOther)
}

func TestStrangerAtTheSameAddressCannotLockALeadOut(t *testing.T) {
	w := newWorld(t)
	lead, stranger := w.staff("lead"), w.browser()
	lead.post("/logout")
	servers := []string{w.URL, w.anotherServer()}
	for i := range 110 {
		stranger.URL = servers[i%2]
		reply := stranger.post("/login", "email", lead.Email, "password", "guess")
		equal(w, "checked, on either server", reply.Status == http.StatusUnauthorized, i < 5)
	}
	equal(w, "the lead's own browser", lead.logIn(lead.Email).Status, http.StatusSeeOther)
}

// employee is someone as the identity provider describes them.
type employee struct {
	*mockoidc.IDTokenClaims
	Email    string   `json:"email"`
	Verified bool     `json:"email_verified"`
	Methods  []string `json:"amr,omitempty"`
	AuthTime int64    `json:"auth_time,omitempty"`
	subject  string
	spoil    func(*mockoidc.IDTokenClaims)
}

func (e employee) ID() string                      { return e.subject }
func (employee) Userinfo([]string) ([]byte, error) { return nil, nil }
func (e employee) Claims(_ []string, claims *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	if e.IDTokenClaims = claims; e.spoil != nil {
		e.spoil(claims)
	}
	return e, nil
}

func TestSingleSignOn(t *testing.T) {
	provider := must(mockoidc.Run())
	t.Cleanup(func() { _ = provider.Shutdown() })
	w := newWorld(t, needsSecondFactor, func(c *config.Config) {
		c.OIDC = config.OIDC{Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret}
	})
	w.staff("lead")
	w.staff("agent")
	w.ok(w.Directory.Disable(w.ctx, "agent@example.com"))
	// callback is where the provider sends a browser that has logged in there.
	callback := func(p person, e employee) string {
		provider.QueueUser(e)
		address := p.sentTo("/login/sso?next=/cases")
		w.holds(address, "code_challenge_method=S256", "max_age=900")
		return strings.TrimPrefix(must(rig.Do(w.ctx, nil, http.MethodGet, address, "")).Header.Get("Location"), w.URL)
	}
	lead := employee{subject: "1", Email: "Lead@example.com", Verified: true, Methods: []string{"pwd", "mfa"}}
	p := w.browser()
	p.sees("/login", "Use single sign-on")
	back := callback(p, lead)
	equal(w, "the answer, in another browser", w.browser().get(back).Status, http.StatusUnauthorized)
	equal(w, "in the one that asked", p.sentTo(back), "/cases")
	p.sees("/cases", "lead@example.com")
	p.sees("/preferences", "Your last check of identity is too old") // The token had no auth_time.
	equal(w, "a second time", p.get(back).Status, http.StatusUnauthorized)
	equal(w, "the password, which no factor guards", w.browser().logIn("lead@example.com").Status, http.StatusUnauthorized)

	for name, c := range map[string]struct {
		change func(*employee)
		want   string
	}{
		"one factor only":  {func(e *employee) { e.Methods = nil }, "/login/enrol?next=%2Fcases"},
		"no account":       {func(e *employee) { e.Email = "new@example.com" }, ""},
		"disabled":         {func(e *employee) { e.Email = "agent@example.com" }, ""},
		"unverified":       {func(e *employee) { e.Verified = false }, ""},
		"another subject":  {func(e *employee) { e.subject = "2" }, ""},
		"another nonce":    {func(e *employee) { e.spoil = func(c *mockoidc.IDTokenClaims) { c.Nonce = "x" } }, ""},
		"another audience": {func(e *employee) { e.spoil = func(c *mockoidc.IDTokenClaims) { c.Audience = []string{"x"} } }, ""},
		"expired": {func(e *employee) {
			e.spoil = func(c *mockoidc.IDTokenClaims) { c.ExpiresAt = jwt.NewNumericDate(time.Unix(1, 0)) }
		}, ""},
	} {
		p, e := w.browser(), lead
		c.change(&e)
		equal(w, name, p.sentTo(callback(p, e)), c.want)
		equal(w, name+" opens a page", p.get("/cases").Status, http.StatusSeeOther)
	}
	for _, age := range []time.Duration{time.Hour, 0} {
		lead.AuthTime = time.Now().Add(-age).Unix()
		p.get(callback(p, lead))
		equal(w, "stale after "+age.String(), strings.Contains(p.get("/preferences").Body, "too old"), age > 0)
	}
}
