package search

import (
	"testing"
	"time"

	"paydesk/internal/postgres"
)

func FuzzSearchText(f *testing.F) {
	for _, text := range []string{"「ＡＢＣ－１２３」", "我3月31日下午5:30付了68块没到账", "I paid ¥1,068.00 on 2027-01-02 at 2:30 pm, li@example.com", "a\x00\xff\u200b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cleaned := Clean(text)
		whole, words := candidates(text, cleaned)
		if filter := asAmountAndTime(cleaned, time.Now()); filter != nil {
			whole = append(whole, filter.Amount+filter.Around+filter.From)
		}
		for _, word := range append(whole, words...) {
			if word == "" || !postgres.Storable(word) || len(words) > maxWords {
				t.Errorf("%q gives %q among %d words", text, word, len(words))
			}
		}
	})
}
