package export

import "testing"

func TestWhatASpreadsheetWouldChangeStaysText(t *testing.T) {
	for _, text := range []string{"=1+1", " @x", "-1", "'a", "007", "123456789012", "1e5", "1.10", ".5", "5%", "1,000", "2027-01-02", "1/2", "12:30"} {
		if got := keepAsText(text); got != "'"+text {
			t.Errorf("%q became %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"": "", "12345": "12345", "10.0.0.1": "10.0.0.1", "u_1": "u_1", "a; b": "a; b", "see;=1+1;x": "see;'=1+1;x", "see\t =2": "see\t '=2",
	} {
		if got := keepAsText(text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}
