package action

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"paydesk/internal/fault"
	"paydesk/internal/money"
)

// Input is a form as it was typed. Besides an action's own fields it has reason, ticket and form_key.
type Input struct {
	// OrderNo is the target, or CaseID for an action on a case.
	OrderNo string
	CaseID  int64
	Form    url.Values
}

// key is the same for a second click on one form, and for nothing else. It is empty if the form has no key.
func (in Input) key() string {
	if in.Form.Get("form_key") == "" {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(in.Form.Encode())))
}

// choice reads one of the values. Nothing means the first.
func (in Input) choice(field string, values ...string) (string, error) {
	switch typed := in.Form.Get(field); {
	case typed == "":
		return values[0], nil
	case slices.Contains(values, typed):
		return typed, nil
	}
	return "", fault.Field(field, "one_of", strings.Join(values, ", "))
}

// count reads a whole number from 1 up. Nothing means 0.
func (in Input) count(field string, most int64) (int64, error) {
	text := money.Plain(in.Form.Get(field))
	if text == "" {
		return 0, nil
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	if err := fault.Range(field, n, 1, most); err != nil {
		return 0, err
	}
	return n, nil
}

func (in Input) text(field string) string {
	return strings.TrimSpace(strings.ReplaceAll(in.Form.Get(field), "\r\n", "\n"))
}
