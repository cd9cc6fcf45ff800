package postgres

import (
	"context"
	"runtime"
	"strings"
	"time"
)

const (
	mostShared = 32
	// patience keeps slow statements in every lane from holding up the rest.
	patience = 20 * time.Millisecond
)

// lanes lets the reads that arrive while the database is busy share the next round trip, and its commit.
type lanes struct {
	taken   chan struct{}
	waiting chan *sharedRead
}

// newLanes has one more than there are cores, since one often waits for its commit.
func newLanes() lanes {
	return lanes{taken: make(chan struct{}, min(runtime.GOMAXPROCS(0)+1, 8)), waiting: make(chan *sharedRead)}
}

type sharedRead struct {
	query    string
	value    []byte
	answered chan bool
}

// ReadShared is Read for the short statements of the busiest pages. Its statement starts after the call, so nothing is stale.
// If one that it travelled with fails, it is run again alone, so whatever it writes must bear repeating.
func (db *DB) ReadShared(ctx context.Context, into any, query string, args ...any) error {
	mine := &sharedRead{query: db.QueryGen().FormatQuery(query, args...), answered: make(chan bool, 1)}
	select {
	case db.lanes.taken <- struct{}{}:
		reads := db.lanes.gather(mine)
		err := db.readAll(context.WithoutCancel(ctx), reads)
		<-db.lanes.taken
		if len(reads) == 1 {
			return decode(mine.value, err, into)
		}
		for _, read := range reads {
			read.answered <- err == nil
		}
	case db.lanes.waiting <- mine:
	case <-time.After(patience):
		mine.answered <- false
	}
	if <-mine.answered {
		return decode(mine.value, nil, into)
	}
	return db.Read(ctx, into, query, args...)
}

func (l lanes) gather(first *sharedRead) []*sharedRead {
	reads := []*sharedRead{first}
	for len(reads) < mostShared {
		select {
		case read := <-l.waiting:
			reads = append(reads, read)
		default:
			return reads
		}
	}
	return reads
}

func (db *DB) readAll(ctx context.Context, reads []*sharedRead) error {
	queries, values := make([]string, len(reads)), make([]any, len(reads))
	for i, read := range reads {
		queries[i], values[i] = read.query, &read.value
	}
	return db.DB.DB.QueryRowContext(ctx, "SELECT ("+strings.Join(queries, "), (")+")").Scan(values...)
}
