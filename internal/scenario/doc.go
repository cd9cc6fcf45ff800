// Package scenario holds the tests that drive a whole Paydesk over HTTP, on real PostgreSQL, against
// the sandbox. Each ends by checking the five promises.
package scenario
