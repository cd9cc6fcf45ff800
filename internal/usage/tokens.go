package usage

import (
	"cmp"
	"encoding/json"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
)

const maxTokens = 1_000_000_000

// Tokens are what a call used. Cached ones are among the input.
type Tokens struct {
	InputTokens  int64 `json:"input_tokens"`
	CachedTokens int64 `json:"cached_tokens"`
	OutputTokens int64 `json:"output_tokens"`
}

// Uncached is the input that costs the full rate.
func (t Tokens) Uncached() int64 { return t.InputTokens - t.CachedTokens }

// cost rounds up once, on the whole call.
func (t Tokens) cost(r catalog.Rates) int64 {
	const million = 1_000_000
	return (t.Uncached()*r.Input + t.CachedTokens*r.CachedInput + t.OutputTokens*r.Output + million - 1) / million
}

type details struct {
	Cached    int64 `json:"cached_tokens"`
	Reasoning int64 `json:"reasoning_tokens"`
}

// readTokens reads the usage object of an OpenAI-compatible service, under the names of chat completions or of responses.
func readTokens(object json.RawMessage) (Tokens, error) {
	var u struct {
		Prompt            *int64  `json:"prompt_tokens"`
		Input             *int64  `json:"input_tokens"`
		Completion        *int64  `json:"completion_tokens"`
		Output            *int64  `json:"output_tokens"`
		Total             *int64  `json:"total_tokens"`
		PromptDetails     details `json:"prompt_tokens_details"`
		InputDetails      details `json:"input_tokens_details"`
		CompletionDetails details `json:"completion_tokens_details"`
	}
	if json.Unmarshal(object, &u) != nil || cmp.Or(u.Prompt, u.Input, u.Completion, u.Output) == nil {
		return Tokens{}, fault.Field("usage", "usage_object")
	}
	t := Tokens{*cmp.Or(u.Prompt, u.Input, new(int64)), cmp.Or(u.PromptDetails.Cached, u.InputDetails.Cached), *cmp.Or(u.Completion, u.Output, new(int64))}
	// Most services count reasoning among the output. Those that do not show it in the total.
	if u.Total != nil && *u.Total == t.InputTokens+t.OutputTokens+u.CompletionDetails.Reasoning {
		t.OutputTokens += u.CompletionDetails.Reasoning
	}
	switch {
	case min(t.InputTokens, t.CachedTokens, t.OutputTokens) < 0 || max(t.InputTokens, t.OutputTokens) > maxTokens:
		return t, fault.Field("usage", "range", 0, maxTokens)
	case t.CachedTokens > t.InputTokens:
		return t, fault.Field("usage", "usage_cached", t.CachedTokens, t.InputTokens)
	case u.Total != nil && *u.Total != t.InputTokens+t.OutputTokens:
		return t, fault.Field("usage", "usage_total", *u.Total, t.InputTokens+t.OutputTokens)
	}
	return t, nil
}
