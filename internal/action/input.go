package action

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"paydesk/internal/fault"
	"paydesk/internal/money"
)

// Input is a form as it was typed. Besides an action's own fields it has reason, ticket and form_key.
type Input struct {
	// One of these three is what it is about. An admin's change has none.
	OrderNo        string
	CaseID         int64
	SubscriptionNo string
	Form           url.Values
	// Unsent is set while the form is only being opened.
	Unsent bool
}

// key is the same for a second click on one form, and for nothing else. It is empty if the form has no key.
func (in Input) key() string {
	if in.Form.Get("form_key") == "" {
		return ""
	}
	form := maps.Clone(in.Form)
	form.Del("proof") // It may be a password.
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(form.Encode())))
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

// number reads a whole number. Nothing means 0.
func (in Input) number(field string, least, most int64) (int64, error) {
	text := money.Plain(in.Form.Get(field))
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fault.Field(field, "range", least, most)
	}
	return n, nil
}

func (in Input) text(field string) string {
	return strings.TrimSpace(strings.ReplaceAll(in.Form.Get(field), "\r\n", "\n"))
}
