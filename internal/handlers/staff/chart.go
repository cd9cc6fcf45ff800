package staff

import (
	"fmt"
	"html/template"
	"strings"

	"paydesk/internal/health"
	"paydesk/internal/i18n"
)

// chart is one figure of one provider. Its total and each of its bars link to the orders behind them.
type chart struct {
	Name, Total, Link string
	// Of says what a share is of.
	Of string
	// Peak is the height of the chart, and From and To are its ends.
	Peak, From, To string
	Bars           template.HTML
}

// The drawing is stretched to its box, so a step is 10 wide.
const chartHeight = 40

func draw(l i18n.Locale, s health.Series, provider string, f health.Figure) chart {
	shown := func(value, sample int64) string {
		switch {
		case f.Of == nil:
			return l.Number(value)
		case sample == 0:
			return "–"
		}
		return fmt.Sprint(value, "%")
	}
	layout := "15:04"
	if s.Until().Sub(s.Since).Hours() > 1 {
		layout = "01-02 15:04"
	}
	label := func(step int) string { return s.Start(step).In(l.Zone).Format(layout) }
	// A low ceiling would make one event look like a flood.
	peak := int64(5)
	for step := range s.Steps {
		value, _ := f.Value(s.At(provider, step))
		if peak = max(peak, value); f.Of != nil {
			peak = 100
		}
	}
	bars := make([]bar, s.Steps)
	for step := range bars {
		if value, sample := f.Value(s.At(provider, step)); sample > 0 {
			bars[step] = bar{value, label(step) + " · " + shown(value, sample), ordersWith(f.Signal, provider, s.Start(step), s.Start(step+1))}
		}
	}
	total, of := s.Total(provider), ""
	if _, sample := f.Value(total); f.Of != nil && sample > 0 {
		of = l.T("run.through", total[f.Signal], sample)
	}
	return chart{
		Name: f.Name, Total: shown(f.Value(total)), Of: of, Link: ordersWith(f.Signal, provider, s.Since, s.Until()),
		Peak: shown(peak, 1), From: label(0), To: label(s.Steps), Bars: drawBars(bars, peak),
	}
}

// bar is one step of a chart. With no title, nothing is drawn there.
type bar struct {
	value       int64
	title, link string
}

func drawBars(bars []bar, peak int64) template.HTML {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg viewBox="0 0 %d %d" preserveAspectRatio="none" aria-hidden="true">`, 10*len(bars), chartHeight)
	for step, b := range bars {
		if height := max(1, b.value*chartHeight/peak); b.title != "" {
			fmt.Fprintf(&svg, `<a href="%s" tabindex="-1"><title>%s</title><path d="M%d 0h10v%dh-10z"/><rect x="%d" y="%d" width="8" height="%d"/></a>`,
				template.HTMLEscapeString(b.link), template.HTMLEscapeString(b.title), 10*step, chartHeight, 10*step+1, chartHeight-height, height)
		}
	}
	return template.HTML(svg.String() + "</svg>")
}
