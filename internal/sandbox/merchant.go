package sandbox

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Message is one webhook attempt whose signature was good.
type Message struct {
	ID       string
	Type     string
	OrderNo  string
	Body     string
	Accepted bool
}

// Merchant is a stand-in webhook receiver.
type Merchant struct {
	key []byte

	mutex    sync.Mutex
	refuse   func(orderNo string) bool
	down     bool
	messages []Message
}

// NewMerchant makes a receiver with a new secret.
func NewMerchant() *Merchant { return &Merchant{key: []byte(rand.Text())} }

// Secret is the value for CONSOLE_WEBHOOK_SECRET.
func (m *Merchant) Secret() string { return "whsec_" + base64.StdEncoding.EncodeToString(m.key) }

// SetDown has every message answered 503, or not.
func (m *Merchant) SetDown(down bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.down = down
}

// Down reads that switch.
func (m *Merchant) Down() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.down
}

// Refuse has the fulfillments of some orders answered 503. The function may also block, as a slow receiver does.
func (m *Merchant) Refuse(refuse func(orderNo string) bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.refuse = refuse
}

const fulfill = "order.fulfill"

// Messages lists the attempts to fulfill an order.
func (m *Merchant) Messages(orderNo string) []Message {
	return slices.DeleteFunc(m.All(orderNo), func(message Message) bool { return message.Type != fulfill })
}

// All lists the attempts of every type for an order.
func (m *Merchant) All(orderNo string) []Message {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(m.messages), func(message Message) bool { return message.OrderNo != orderNo })
}

func (m *Merchant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	id, stamp := r.Header.Get("webhook-id"), r.Header.Get("webhook-timestamp")
	mac := hmac.New(sha256.New, m.key)
	mac.Write([]byte(id + "." + stamp + "." + string(body)))
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	signed := slices.Contains(strings.Fields(r.Header.Get("webhook-signature")), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	var content struct {
		Type string
		Data struct {
			OrderNo string `json:"order_no"`
		}
	}
	if !signed || time.Since(time.Unix(seconds, 0)).Abs() > 5*time.Minute || json.Unmarshal(body, &content) != nil {
		http.Error(w, "bad signature, timestamp or body", http.StatusUnauthorized)
		return
	}

	m.mutex.Lock()
	index, down, refuse := len(m.messages), m.down, m.refuse
	m.messages = append(m.messages, Message{ID: id, Type: content.Type, OrderNo: content.Data.OrderNo, Body: string(body)})
	m.mutex.Unlock()
	if down || (refuse != nil && content.Type == fulfill && refuse(content.Data.OrderNo)) {
		http.Error(w, "task service unavailable", http.StatusServiceUnavailable)
		return
	}
	m.mutex.Lock()
	m.messages[index].Accepted = true
	m.mutex.Unlock()
	_, _ = io.WriteString(w, `{"received":true}`)
}
