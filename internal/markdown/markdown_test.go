package markdown_test

import (
	"strings"
	"testing"

	"paydesk/internal/markdown"
)

func TestHTML(t *testing.T) {
	for source, want := range map[string]string{
		"**已退款**\nsee [T-1](https://help.example/1)":                       "<p><strong>已退款</strong><br>\nsee <a href=\"https://help.example/1\">T-1</a></p>",
		"[order](/orders/A) <a@example.com>":                               `<p><a href="/orders/A">order</a> <a href="mailto:a@example.com">a@example.com</a></p>`,
		"<script>alert(1)</script> <img src=x>":                            "<p>&lt;script&gt;alert(1)&lt;/script&gt; &lt;img src=x&gt;</p>",
		"![proof](https://evil.example/pixel.png)":                         `<p><a href="https://evil.example/pixel.png">proof</a></p>`,
		"![](https://evil.example/p.png)":                                  `<p><a href="https://evil.example/p.png">https://evil.example/p.png</a></p>`,
		"[a](javascript:alert(1)) [b](JaVa&#115;cript:x)":                  "<p>a b</p>",
		"[a](data:text/html,x) ![b](data:image/png,x) [c](//evil.example)": "<p>a b c</p>",
		"<javascript:alert(1)>":                                            "<p>javascript:alert(1)</p>",
		"[2027]: refunded":                                                 "<p>[2027]: refunded</p>",
		"# Big":                                                            "<h4>Big</h4>",
	} {
		if got, err := markdown.HTML(source); err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q\ngot  %s\nwant %s", source, got, want)
		}
	}
}
