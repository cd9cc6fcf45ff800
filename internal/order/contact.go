package order

import (
	"regexp"
	"strings"
)

// Contacts lists what names the buyer on an order, of one kind: email, phone or payer.
func (o *Order) Contacts(kind string) (values []string) {
	add := func(of, value string) {
		if of == kind && value != "" {
			values = append(values, value)
		}
	}
	add("email", o.Email)
	for _, p := range o.Payments {
		add("phone", p.Phone)
		add("payer", p.Payer)
	}
	return values
}

// Mask leaves enough of an address, number or account for a buyer to recognise: l•••@example.com, •••4567.
func Mask(value string) string {
	const dots = "•••"
	if name, domain, isAddress := strings.Cut(value, "@"); isAddress {
		letters := []rune(name)
		return string(letters[:min(1, len(letters)/2)]) + dots + "@" + domain
	}
	letters := []rune(value)
	return dots + string(letters[len(letters)-min(4, len(letters)/2):])
}

// nationalDigits is how much of a phone number stays the same however people write it.
const nationalDigits = 9

var anyEmail = regexp.MustCompile(`[\w.%+-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}\b`)

// Scrub masks any e-mail address, and the order's own contacts, in what staff type: that is kept for good, and
// could not be erased. The order may be nil.
func (o *Order) Scrub(text string) string {
	if o != nil {
		text = o.scrubOwn(text)
	}
	return anyEmail.ReplaceAllStringFunc(text, Mask)
}

func (o *Order) scrubOwn(text string) string {
	for _, value := range append(o.Contacts("email"), o.Contacts("payer")...) {
		text = regexp.MustCompile("(?i)"+regexp.QuoteMeta(value)).ReplaceAllLiteralString(text, Mask(value))
	}
	for _, phone := range o.Contacts("phone") {
		digits := strings.Split(phone[max(1, len(phone)-nationalDigits):], "")
		text = regexp.MustCompile(strings.Join(digits, `[\s-]?`)).ReplaceAllLiteralString(text, Mask(phone))
	}
	return text
}
