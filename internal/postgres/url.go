package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/uptrace/bun/driver/pgdriver"
)

// parseURL stands in for pgdriver.WithDSN, which panics on a bad URL and prints the password.
func parseURL(text string) (pgdriver.Config, error) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") || (u.User != nil && u.User.Username() == "") {
		return pgdriver.Config{}, errors.New(
			"the database URL must look like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	// Left alone, pgdriver demands TLS and then trusts any certificate.
	query := u.Query()
	if !query.Has("sslmode") {
		query.Set("sslmode", "verify-full")
		if isLocal(cmp.Or(query.Get("host"), u.Hostname())) {
			query.Set("sslmode", "disable")
		}
		u.RawQuery = query.Encode()
	}
	connector, err := pgdriver.NewDriver().OpenConnector(u.String())
	if err != nil {
		return pgdriver.Config{}, fmt.Errorf("the database URL has a bad option: %w", err)
	}
	return *connector.(*pgdriver.Connector).Config(), nil
}

func isLocal(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || strings.HasPrefix(host, "/") || address.IsLoopback()
}
