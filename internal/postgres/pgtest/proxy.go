package pgtest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between a program and its database, to count round trips and to cut connections.
type Proxy struct {
	// URL reaches the database through the proxy.
	URL string

	trips atomic.Int64
	mutex sync.Mutex
	open  []net.Conn
	cutAt []byte
	// tooLate lets the database see the text first.
	tooLate bool
	target  string
}

// NewProxy listens on loopback until the test ends.
func NewProxy(t testing.TB, databaseURL string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	u, _ := url.Parse(databaseURL)
	u.Host = listener.Addr().String()
	p := &Proxy{URL: u.String()}
	p.PointAt(databaseURL)
	t.Cleanup(func() { _ = listener.Close(); p.Cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client)
		}
	}()
	return p
}

// Trips counts the queries sent so far, apart from the pings that test a rested connection.
func (p *Proxy) Trips() int64 { return p.trips.Load() }

// CutAt drops every connection that sends text, before the database sees it. Empty text ends that.
func (p *Proxy) CutAt(text string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.cutAt, p.tooLate = []byte(text), false
}

// CutAfter is CutAt, but the database acts on the text, and only its reply is lost.
func (p *Proxy) CutAfter(text string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.cutAt, p.tooLate = []byte(text), true
}

// PointAt sends new connections to a database that has moved.
func (p *Proxy) PointAt(databaseURL string) {
	u, _ := url.Parse(databaseURL)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.target = u.Host
}

// Cut drops every open connection.
func (p *Proxy) Cut() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, conn := range p.open {
		_ = conn.Close()
	}
	p.open = nil
}

func (p *Proxy) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	p.mutex.Lock()
	target := p.target
	p.mutex.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	p.mutex.Lock()
	p.open = append(p.open, client)
	p.mutex.Unlock()
	go func() { _, _ = io.Copy(client, server); _ = client.Close() }()

	buffer := make([]byte, 1<<20)
	for {
		n, err := client.Read(buffer)
		message := buffer[:n]
		p.mutex.Lock()
		cut, tooLate := len(p.cutAt) > 0 && bytes.Contains(message, p.cutAt), p.tooLate
		p.mutex.Unlock()
		if err != nil || (cut && !tooLate) {
			return
		}
		if cut {
			_ = client.Close()
		}
		if message[0] == 'Q' && !bytes.HasSuffix(message, []byte("SELECT 1\x00")) {
			p.trips.Add(1)
		}
		if _, err := server.Write(message); err != nil {
			return
		}
	}
}
