package swedbank

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

const (
	maxReplyBytes  = 1 << 20
	maxDescription = 40
	maxLinkBytes   = 2000
)

// exchange is the requests about one payment that one piece of evidence takes.
type exchange struct {
	*Client
	ctx       context.Context
	p         *order.Payment
	mediaType string
}

// resource is the form of every id. Joined to the configured URL, it cannot name another host, so the token goes nowhere else.
var resource = regexp.MustCompile(`^/psp(/[\w-]+){1,8}$`)

var errUnreadable = errors.New("the reply is not in the documented form")

// do sends one request. The error of a reply that is not 2xx is a problem.
func (x exchange) do(method, id, query string, body, into any) error {
	if !resource.MatchString(id) {
		return errUnreadable
	}
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(x.ctx, method, x.url+id+query, &content)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+x.token)
	request.Header.Set("Content-Type", x.mediaType)
	request.Header.Set("Accept", x.mediaType+", application/problem+json")
	reply, err := x.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	switch {
	case err != nil:
		return err
	case reply.StatusCode/100 != 2:
		var why problem
		_ = json.Unmarshal(text, &why) // The status alone will do.
		if why.Status = reply.StatusCode; why.Status == http.StatusUnauthorized || strings.HasPrefix(why.code(), "config") {
			slog.ErrorContext(x.ctx, "Swedbank Pay refuses our token or setup; check CONSOLE_SWEDBANK_TOKEN and CONSOLE_SWEDBANK_PAYEE_ID", "reply", why.Error())
		}
		return why
	case json.Unmarshal(text, into) != nil:
		return errUnreadable
	}
	return nil
}

// problem is an error reply. Its free text is not kept, since it may quote the buyer's number.
type problem struct {
	Type     string
	Status   int
	Problems []struct{ Name string }
}

func (p problem) code() string {
	if p.Status == http.StatusUnauthorized {
		return "unauthorized"
	}
	if p.Type == "" {
		return ""
	}
	return provider.Clean(strings.ToLower(path.Base(p.Type)))
}

func (p problem) Error() string {
	words := []string{"HTTP", strconv.Itoa(p.Status), p.code()}
	for _, detail := range p.Problems {
		words = append(words, detail.Name)
	}
	return provider.Clean(strings.TrimSpace(strings.Join(words, " ")))
}

// refused reports whether Swedbank Pay itself said that it did not do what was asked. A bare status may be a proxy's.
func refused(err error) bool {
	why, ok := errors.AsType[problem](err)
	definite := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusConflict}
	return ok && (why.Status == http.StatusUnauthorized || why.code() == "bankiderror" || (why.Type != "" && slices.Contains(definite, why.Status)))
}

func (x exchange) says(signal order.Signal, code string) order.Evidence {
	return order.Evidence{Signal: signal, Provider: Name, Account: x.payeeID, PaymentNo: x.p.No, Code: provider.Clean(code), NeverPaid: true}
}

func (x exchange) unknown(err error) order.Evidence {
	why, _ := errors.AsType[problem](err)
	e := x.says(order.SaysUnknown, why.code())
	e.Problem = outbound.Describe(err)
	return e
}

// failed is the evidence of a call that, if it was refused, left nothing behind.
func (x exchange) failed(err error) order.Evidence {
	e := x.unknown(err)
	if refused(err) {
		e.Signal = order.SaysDeclined
	}
	return e
}

// purchase is what both APIs take to create a payment.
type purchase struct {
	Operation   string `json:"operation"`
	Currency    string `json:"currency"`
	Description string `json:"description"`
	UserAgent   string `json:"userAgent"`
	Language    string `json:"language"`
	URLs        struct {
		Hosts    []string `json:"hostUrls"`
		Complete string   `json:"completeUrl"`
		Cancel   string   `json:"cancelUrl"`
		Callback string   `json:"callbackUrl"`
	} `json:"urls"`
	Payee struct {
		ID             string `json:"payeeId"`
		Reference      string `json:"payeeReference"`
		OrderReference string `json:"orderReference"`
	} `json:"payeeInfo"`
}

// sum is an amount. Paydesk knows nothing of VAT, which may be 0.
type sum struct {
	Amount    int64 `json:"amount"`
	VATAmount int64 `json:"vatAmount"`
}

func (x exchange) purchase(o *order.Order, links provider.Links) (body purchase) {
	title := []rune(o.Name)
	body.Operation, body.Currency, body.UserAgent, body.Language = "Purchase", currency, "Paydesk", "sv-SE"
	body.Description = string(title[:min(len(title), maxDescription)])
	host, _, _ := strings.Cut(links.Checkout, o.BuyerPath())
	body.URLs.Hosts, body.URLs.Complete, body.URLs.Cancel, body.URLs.Callback = []string{host}, links.Return, links.Return, links.Hint
	body.Payee.ID, body.Payee.Reference, body.Payee.OrderReference = x.payeeID, x.p.No, x.p.No
	if x.p.Sends > 1 {
		// An earlier create may have used the number up, and cannot be looked up by it.
		body.Payee.Reference += "R" + rand.Text()[:6]
	}
	return body
}

type abortion struct {
	Operation string `json:"operation"`
	Reason    string `json:"abortReason"`
}

var abort = abortion{Operation: "Abort", Reason: "CancelledByConsumer"}

type operations []struct{ Rel, Href string }

// link gives the address of an operation, if it has one of the schemes.
func (all operations) link(rel string, schemes ...string) *url.URL {
	for _, operation := range all {
		if u, err := url.Parse(operation.Href); operation.Rel == rel && err == nil && len(operation.Href) <= maxLinkBytes && slices.Contains(schemes, u.Scheme) {
			return u
		}
	}
	return nil
}

// transaction is a sale or a reversal.
type transaction struct {
	Type, State, PayeeReference, FailedReason string
	Number                                    json.Number
	Amount                                    int64
	Updated                                   string
	Problem                                   problem
	Operations                                operations
}

const (
	completed = "Completed"
	failed    = "Failed"
)

func (t transaction) failure() string {
	return cmp.Or(t.Problem.code(), strings.ToLower(t.FailedReason), failed)
}

func (t transaction) String() string {
	return fmt.Sprintf("%s %s %s amount=%d", t.Type, t.Number, t.State, t.Amount)
}

func readTime(text string) time.Time { return provider.ReadTime(time.RFC3339, text, time.UTC) }

// digest is the fields of a message that name nobody, given as pairs of name and value.
func digest(pairs ...string) string {
	var lines []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			lines = append(lines, pair[0]+"="+provider.Clean(pair[1]))
		}
	}
	return strings.Join(lines, "\n")
}
