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
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"paydesk/internal/rig"
)

// work is one kind of request, written out by hand: the driver shares the cores with what it measures.
type work struct {
	name string
	// request is the ith, by one of the clients. A redirect is followed.
	request func(client, i int) string
	// marker must be in every reply.
	marker string
	// script is the same work for pgbench, if there is one.
	script string
}

func get(path, header string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: bench\r\n" + header + "\r\n\r\n"
}

func send(method, path, header, body string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: bench\r\n%s\r\nContent-Length: %d\r\n\r\n%s", method, path, header, len(body), body)
}

type timings struct {
	each    []time.Duration
	elapsed time.Duration
}

// repeat calls each client's function count times in all, or for the length of a pass if count is 0.
func repeat(clients, count int, newClient func(client int) func(i int)) (all timings) {
	var group sync.WaitGroup
	var mutex sync.Mutex
	var next atomic.Int64
	var failure atomic.Value
	started := time.Now()
	for client := range clients {
		group.Go(func() {
			// A panic here would skip main's clean-up, and leave the server running.
			defer func() {
				if problem := recover(); problem != nil {
					failure.Store(fmt.Sprint(problem))
				}
			}()
			call := newClient(client)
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

func together(tasks ...func()) {
	repeat(len(tasks), len(tasks), func(int) func(int) { return func(i int) { tasks[i]() } })
}

// run sends as fast as the replies come.
func (w work) run(ctx context.Context, site *rig.Rig, clients, count int) timings {
	ctx, done := context.WithCancel(ctx)
	defer done()
	return repeat(clients, count, func(client int) func(int) { return w.connect(ctx, site, client) })
}

// paced sends at a steady rate, and times each request from when it was due.
func (w work) paced(ctx context.Context, site *rig.Rig, clients, count, perSecond int, start time.Time) timings {
	ctx, done := context.WithCancel(ctx)
	defer done()
	late := make([]time.Duration, count)
	all := repeat(clients, count, func(client int) func(int) {
		call := w.connect(ctx, site, client)
		return func(i int) {
			due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
			time.Sleep(time.Until(due))
			call(i)
			late[i] = time.Since(due)
		}
	})
	all.each = slices.Sorted(slices.Values(late))
	return all
}

func (w work) connect(ctx context.Context, site *rig.Rig, client int) func(i int) {
	conn := must(new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(site.URL, "http://")))
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	replies, body, marker := bufio.NewReaderSize(conn, 64<<10), new(bytes.Buffer), []byte(w.marker)
	exchange := func(request string) (status int, location string) {
		must(io.WriteString(conn, request))
		reply, err := http.ReadResponse(replies, nil)
		ok(err)
		body.Reset()
		must(body.ReadFrom(reply.Body))
		ok(reply.Body.Close())
		return reply.StatusCode, reply.Header.Get("Location")
	}
	return func(i int) {
		request := w.request(client, i)
		status, location := exchange(request)
		if location, _, _ = strings.Cut(location, "#"); location != "" {
			status, _ = exchange(get(strings.TrimPrefix(location, site.URL), strings.Split(request, "\r\n")[2]))
		}
		if (status != http.StatusOK && status != http.StatusCreated) || !bytes.Contains(body.Bytes(), marker) {
			log.Panicf("%s: status %d, and no %q: %.300s", w.name, status, w.marker, body)
		}
	}
}

func (t timings) rate() float64 { return float64(len(t.each)) / t.elapsed.Seconds() }

// percentile is in milliseconds.
func (t timings) percentile(p int) float64 {
	return float64(t.each[len(t.each)*p/100].Microseconds()) / 1000
}
