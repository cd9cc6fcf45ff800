package scenario

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

var (
	firstSeed = flag.Uint64("seed", 1, "TestSimulation's first seed")
	seeds     = flag.Uint64("seeds", 2, "how many seeds it runs")
	simulated = flag.Int("orders", 100, "orders for each seed")
)

// goods is what the merchant sells, and how it can be paid.
type goods struct {
	sku           string
	credits, days int64
	webhook       bool
	methods       []string
}

const price = 6800

var wares = []goods{
	{"credits", 1000, 0, false, []string{pagePay}}, {"credits", 1000, 0, false, []string{pagePay}},
	{"all", 1000, 30, true, []string{pagePay}}, {"kronor", 1000, 0, false, []string{swishPay, hostedPay}},
}

// purchase is an order as those outside Paydesk know it.
type purchase struct {
	goods
	no, user, method string
	theirs           sandbox.Provider
	payments         []string
	steps            []string
}

// ask is a request that an agent made.
type ask struct {
	path, action string
	// outcome is how it settles a review.
	outcome string
	of      *purchase
	// value is the minor units to refund, or the credits to grant.
	value int64
	// approvable is false once it must never run.
	approvable, approved bool
}

// parcel is a notice on its way. One that is news which nobody would ask for is never lost, as the providers promise.
type parcel struct {
	send     func() bool
	insisted bool
}

// simulation has every actor's choices come from one seed. A step draws from a source of its own,
// so whoever wins a race, the steps after it are the same.
type simulation struct {
	*world
	random        *rand.Rand
	agents, leads []person
	sales         []*purchase
	asks          []*ask

	mutex     sync.Mutex
	inFlight  []parcel
	insisting bool
	// latest is the furthest that the clock has been.
	latest time.Time
}

func oneOf[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func recent[T any](all []T, most int) []T { return all[max(0, len(all)-most):] }

// TestSimulation replays a failing seed with -seed N -seeds 1, and the same -orders.
func TestSimulation(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, func(c *config.Config) { c.ProviderRate = 10_000 })
			w.product("all", `"amount":6800,"credits":1000,"membership_days":30,"webhook":true`)
			s := &simulation{world: w, agents: []person{w.staff("agent1"), w.staff("agent2")}, leads: []person{w.staff("lead1"), w.staff("lead2")}}
			w.Inspect = nil
			w.Alipay.SetCarrier(s.carry)
			w.Swedbank.SetCarrier(s.carry)
			var steps []func()
			for _, actor := range []struct {
				weight int
				step   func()
			}{
				{14, s.buy}, {18, s.pay}, {2, s.giveUp}, {2, s.tryAgain}, {2, s.surprise}, {18, s.network}, {14, s.work}, {10, s.tick},
				{3, s.changeFaults}, {2, s.cancel}, {8, s.request}, {7, s.decide}, {1, s.dismissAgent},
			} {
				steps = append(steps, times(actor.weight, actor.step)...)
			}
			s.random = rand.New(rand.NewPCG(seed, 0))
			s.buy()
			for step := uint64(1); len(s.sales) < *simulated; step++ {
				s.random = rand.New(rand.NewPCG(seed, step))
				oneOf(s.random, steps...)()
			}
			s.calm()
			s.judge()
		})
	}
}

// someSale picks a recent order, and notes what is about to happen to it.
func (s *simulation) someSale(step string) *purchase {
	o := oneOf(s.random, recent(s.sales, oneOf(s.random, 1, 3, 3, 20))...)
	o.steps = append(o.steps, step)
	return o
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) sound(reply rig.Reply) rig.Reply {
	if reply.Status == http.StatusInternalServerError {
		s.t.Errorf("status 500: %.300s", words(reply.Body))
	}
	return reply
}

func (s *simulation) buy() {
	o := &purchase{goods: oneOf(s.random, wares...), no: fmt.Sprint("S", len(s.sales)), user: fmt.Sprint("u", len(s.sales)/4+s.random.IntN(3)), theirs: s.Alipay}
	if o.method = oneOf(s.random, o.methods...); o.method != pagePay {
		o.theirs = s.Swedbank
	}
	s.sales = append(s.sales, o)
	body := fmt.Sprintf(`{"user_id":%q,"sku":%q,"order_no":%q,"expires_in":120}`, o.user, o.sku, o.no)
	together(times(oneOf(s.random, 1, 1, 1, 2), func() { s.sound(s.api(http.MethodPost, "/orders", body)) })...)
	if s.checkOut(o); s.chance(30) {
		_ = o.theirs.Pay(o.unpaid())
	}
}

// checkOut may click twice. It leaves a background payment for the workers to start.
func (s *simulation) checkOut(o *purchase) {
	together(times(oneOf(s.random, 1, 1, 1, 2), func() {
		var p rig.Payment
		if s.Call(s.ctx, http.MethodPost, "/orders/"+o.no+"/payments", o.method, &p) != nil {
			return // The order is past paying.
		}
		if o.method == pagePay && p.PayURL != "" {
			must(rig.Do(s.ctx, nil, http.MethodGet, p.PayURL, ""))
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if !slices.Contains(o.payments, p.No) {
			o.payments = append(o.payments, p.No)
		}
	})...)
}

// unpaid is the order's newest payment, unless money was taken for it. The sandbox refuses what is impossible.
func (o *purchase) unpaid() string {
	if len(o.payments) == 0 || o.theirs.Books(o.payments[len(o.payments)-1]).Paid > 0 {
		return ""
	}
	return o.payments[len(o.payments)-1]
}

func (s *simulation) pay()      { o := s.someSale("pay"); _ = o.theirs.Pay(o.unpaid()) }
func (s *simulation) giveUp()   { o := s.someSale("give up"); _ = o.theirs.Abandon(o.unpaid()) }
func (s *simulation) tryAgain() { s.checkOut(s.someSale("try again")) }

// surprise is a payment after its end, a wrong amount, or a refund in the provider's portal.
func (s *simulation) surprise() {
	what := oneOf(s.random, "late", "late", "reprice", "portal")
	o := s.someSale(what)
	payment := oneOf(s.random, append([]string{o.unpaid()}, o.payments...)...)
	s.insisting = true
	defer func() { s.insisting = false }()
	switch unpaid := o.theirs.Books(payment).Paid == 0; {
	case what == "portal":
		_ = o.theirs.RefundInPortal(payment, oneOf(s.random, "10.00", "68.00"))
	case what == "reprice" && unpaid:
		_ = o.theirs.Reprice(payment, "58.00")
	case unpaid:
		_ = o.theirs.PayLate(payment)
	}
}

// carry takes a notice. While the clock is set back, the provider takes payments that had run out, which is such news too.
func (s *simulation) carry(send func() bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.inFlight = append(s.inFlight, parcel{send, s.insisting || s.Clock.Now().Before(s.latest)})
}

// network takes any notice that is on its way, and loses it, sends it, sends copies at once, or keeps a copy for later.
func (s *simulation) network() {
	fate := oneOf(s.random, "lost", "once", "once", "once", "copies", "again")
	if len(s.inFlight) == 0 {
		return
	}
	i := s.random.IntN(len(s.inFlight))
	p := s.inFlight[i]
	if fate != "again" {
		s.inFlight = slices.Delete(s.inFlight, i, i+1)
	}
	send := func() {
		if !p.send() {
			s.t.Error("a good notice was not acknowledged")
		}
	}
	switch {
	case fate == "copies":
		together(append(times(3, send), s.jobs()...)...)
	case fate != "lost" || p.insisted:
		send()
	}
}

// jobs takes what is queued for two workers, who lose some jobs and both do others.
func (s *simulation) jobs() (workers []func()) {
	jobs := must(s.Jobs.Take(s.ctx))
	s.random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	fates := make([]int, len(jobs))
	for i := range fates {
		fates[i] = s.random.IntN(20)
	}
	for worker := range 2 {
		workers = append(workers, func() {
			for i, job := range jobs {
				if lost, both := fates[i] == 0, fates[i] > 17; !lost && (both || fates[i]%2 == worker) {
					if err := s.Jobs.Do(s.ctx, job); err != nil {
						s.t.Errorf("job %s %+v: %v", job.Kind(), job, err)
					}
				}
			}
		})
	}
	return workers
}

func (s *simulation) work() { together(s.jobs()...) }

// tick moves the clock, now and then by a jump either way.
func (s *simulation) tick() {
	by := oneOf(s.random, time.Second, 3*time.Second, 10*time.Second, 30*time.Second)
	if s.chance(10) {
		by = oneOf(s.random, -5*time.Minute, 3*time.Minute, 10*time.Minute, time.Hour)
	}
	if now := s.Clock.Now(); now.After(s.latest) {
		s.latest = now
	}
	s.Clock.Set(s.Clock.Now().Add(by))
}

func (s *simulation) changeFaults() {
	s.SetFaults(oneOf(s.random, []sandbox.Faults{{}, {}, {}, {Busy: true}, {ShortOfFunds: true}, {LoseRefundReply: true, LoseSaleReply: true}, {LoseRefundReply: true}}...))
	s.Merchant.SetDown(s.chance(15))
}

// cancel has the merchant close an order just as its buyer pays.
func (s *simulation) cancel() {
	o := s.someSale("cancel")
	payment := oneOf(s.random, "", o.unpaid())
	together(func() { s.sound(s.api(http.MethodPost, "/orders/"+o.no+"/close", "")) }, func() { _ = o.theirs.Pay(payment) })
}

// request has one agent ask for something, or both ask at once. A form may be sent twice.
func (s *simulation) request() {
	action := oneOf(s.random, "refund", "refund", "refund", "compensate", "compensate", "settle", "requery", "retry-fulfillment")
	// Most requests are about orders that are some way along.
	o, value := s.sales[max(0, len(s.sales)-1-oneOf(s.random, 0, 3, 4, 5, 6))], oneOf[int64](s.random, 1000, 5800, price)
	o.steps = append(o.steps, action)
	outcome := oneOf(s.random, "deliver", "refund", "unpaid")
	fields := []string{"reason", "simulated", "amount", fmt.Sprint(value / 100), "credits", fmt.Sprint(value), "outcome", outcome}
	var clicks []func()
	made := make([]string, 2)
	for i, agent := range s.agents[:oneOf(s.random, 1, 2)] {
		form := append(slices.Clone(fields), "form_key", fmt.Sprintf("KEY%023d", s.random.Uint64()))
		clicks = append(clicks, times(oneOf(s.random, 1, 1, 2), func() {
			_, id, _ := strings.Cut(s.sound(agent.post("/orders/"+o.no+"/actions/"+action, form...)).Header.Get("Location"), "request=")
			s.mutex.Lock()
			defer s.mutex.Unlock()
			if made[i] != "" && id != "" && id != made[i] {
				s.t.Errorf("one form made requests %s and %s", made[i], id)
			}
			made[i] = max(made[i], id)
		})...)
	}
	together(clicks...)
	for _, id := range slices.Compact(made) {
		if id != "" && action != "requery" && action != "retry-fulfillment" {
			s.asks = append(s.asks, &ask{path: "/approvals/" + id, action: action, outcome: outcome, of: o, value: value, approvable: true})
		}
	}
}

// decide has the leads race each other, the requester and the workers over recent requests.
func (s *simulation) decide() {
	if len(s.asks) == 0 {
		return
	}
	var clicks []func()
	for _, lead := range s.leads {
		a, verb := oneOf(s.random, recent(s.asks, oneOf(s.random, 1, 2, 5))...), oneOf(s.random, "/approve", "/approve", "/approve", "/reject")
		a.approved = a.approved || (a.approvable && verb == "/approve")
		clicks = append(clicks, func() { s.sound(lead.post(a.path + verb)) })
		if s.chance(10) {
			clicks = append(clicks, func() { s.sound(s.agents[0].post(a.path + "/withdraw")) }, func() { s.sound(s.agents[1].post(a.path + "/approve")) })
		}
	}
	together(append(clicks, s.jobs()...)...)
}

// dismissAgent takes an agent's rights away behind their requests' backs, for as long as it takes a lead to approve one.
func (s *simulation) dismissAgent() {
	o, agent := s.someSale("compensate, by an agent who is then disabled"), s.agents[0]
	path, err := agent.Act(s.ctx, o.no, "compensate", "reason", "simulated", "credits", "777")
	if err != nil {
		return
	}
	s.asks = append(s.asks, &ask{path: path, action: "compensate", of: o, value: 777})
	s.exec("UPDATE staff SET disabled = true WHERE email = ?", agent.Email)
	s.sound(s.leads[0].post(path + "/approve"))
	s.exec("UPDATE staff SET disabled = false WHERE email = ?", agent.Email)
	equal(s.world, "approvals of "+path, s.text("SELECT count(decider_id) FROM requests WHERE '/approvals/' || id = ?", path), "0")
}

// calm stops the faults, and gives every timer a day to run out.
func (s *simulation) calm() {
	s.SetFaults(sandbox.Faults{})
	s.Merchant.SetDown(false)
	waits := []time.Duration{time.Minute, 10 * time.Minute, time.Hour, time.Hour, 6 * time.Hour, 6 * time.Hour, 12 * time.Hour, time.Minute, time.Hour}
	for _, wait := range append(slices.Repeat([]time.Duration{20 * time.Second}, 30), waits...) {
		for len(s.inFlight) > 0 {
			p := s.inFlight[0]
			s.inFlight = s.inFlight[1:]
			p.send()
		}
		s.Clock.Set(s.Clock.Now().Add(wait))
		s.ok(s.Jobs.Drain(s.ctx))
	}
}
