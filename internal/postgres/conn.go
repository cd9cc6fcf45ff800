package postgres

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"net"
	"time"

	"github.com/uptrace/bun/driver/pgdriver"
)

// pingAfter is how long a connection may rest before it is tested. A restart takes longer, and a busy
// server pays for no pings.
const pingAfter = 100 * time.Millisecond

var dialer = net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}

// watchedConn closes itself when a read fails, so that a late reply cannot be taken for the next one.
type watchedConn struct {
	net.Conn
	lastRead time.Time
}

func dialWatched(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn}, nil
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.lastRead = time.Now()
	if err != nil {
		c.lastRead = time.Time{}
		_ = c.Close()
	}
	return n, err
}

// pingIfIdle discards a connection that died in the pool, which would otherwise fail one query.
func pingIfIdle(ctx context.Context, conn *pgdriver.Conn) error {
	socket := conn.Conn()
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	if time.Since(socket.(*watchedConn).lastRead) < pingAfter {
		return nil
	}
	if conn.Ping(ctx) != nil {
		return driver.ErrBadConn
	}
	return nil
}
