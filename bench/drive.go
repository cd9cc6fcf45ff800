package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"paydesk/internal/postgres"
)

// work is one kind of request, written out by hand: the driver shares the cores with what it measures.
type work struct {
	name    string
	request func(i int) string
	// follow makes the request for a redirect's target.
	follow func(path string) string
	// marker must be in every reply.
	marker string
	// sql is the main statement behind the request, if it has one.
	sql func() string
}

type timings struct {
	each    []time.Duration
	elapsed time.Duration
}

// repeat calls each client's function count times in all, or for the length of a pass if count is 0.
func repeat(clients, count int, newClient func() func(i int)) (all timings) {
	var group sync.WaitGroup
	var mutex sync.Mutex
	var next atomic.Int64
	var failure atomic.Value
	started := time.Now()
	for range clients {
		group.Go(func() {
			// A panic here would skip main's clean-up, and leave the server running.
			defer func() {
				if problem := recover(); problem != nil {
					failure.Store(fmt.Sprint(problem))
				}
			}()
			call := newClient()
			var mine []time.Duration
			for i := int(next.Add(1) - 1); i < count || (count == 0 && time.Since(started).Seconds() < float64(*seconds)); i = int(next.Add(1) - 1) {
				before := time.Now()
				call(i)
				mine = append(mine, time.Since(before))
			}
			mutex.Lock()
			defer mutex.Unlock()
			all.each = append(all.each, mine...)
		})
	}
	group.Wait()
	if problem := failure.Load(); problem != nil {
		panic(problem)
	}
	all.elapsed = time.Since(started)
	slices.Sort(all.each)
	return all
}

func (w work) overHTTP(ctx context.Context, address string, clients, count int) timings {
	ctx, done := context.WithCancel(ctx)
	defer done()
	return repeat(clients, count, func() func(int) {
		conn := must(new(net.Dialer).DialContext(ctx, "tcp", address))
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		replies, body := bufio.NewReaderSize(conn, 64<<10), new(bytes.Buffer)
		send := func(request string) (status int, location string) {
			must(io.WriteString(conn, request))
			reply, err := http.ReadResponse(replies, nil)
			ok(err)
			body.Reset()
			must(body.ReadFrom(reply.Body))
			ok(reply.Body.Close())
			return reply.StatusCode, reply.Header.Get("Location")
		}
		return func(i int) {
			status, location := send(w.request(i))
			if w.follow != nil {
				status, _ = send(w.follow(location))
			}
			if status != http.StatusOK || !bytes.Contains(body.Bytes(), []byte(w.marker)) {
				log.Panicf("%s: status %d: %.300s", w.name, status, body)
			}
		}
	})
}

func (w work) overSQL(ctx context.Context, db *postgres.DB) float64 {
	if w.sql == nil {
		return 0
	}
	return repeat(16, 0, func() func(int) { return func(int) { must(db.ExecContext(ctx, w.sql())) } }).rate()
}

func (t timings) rate() float64 { return float64(len(t.each)) / t.elapsed.Seconds() }

func (t timings) print(table io.Writer, name string, clients int, sqlRate float64) {
	percentile := func(p int) float64 { return float64(t.each[len(t.each)*p/100].Microseconds()) / 1000 }
	beside := "\t\t"
	if sqlRate > 0 {
		beside = fmt.Sprintf("%.0f\t%.0f%%\t", sqlRate, 100*t.rate()/sqlRate)
	}
	_, _ = fmt.Fprintf(table, "%s\t%d\t%.0f\t%.1f\t%.1f\t%s\n", name, clients, t.rate(), percentile(50), percentile(99), beside)
}
