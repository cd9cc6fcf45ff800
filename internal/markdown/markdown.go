// Package markdown renders what staff write: notes and runbooks. HTML in it stays text, nothing is
// loaded from elsewhere, and a link leads only to the web, to e-mail or within the console.
package markdown

import (
	"html/template"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// These are goldmark's own parsers, less those that would drop text: HTML and link definitions.
var converter = goldmark.New(goldmark.WithRendererOptions(html.WithHardWraps()), goldmark.WithParser(parser.NewParser(
	parser.WithBlockParsers(
		util.Prioritized(parser.NewListParser(), 300), util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500), util.Prioritized(parser.NewATXHeadingParser(), 600),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 700), util.Prioritized(parser.NewBlockquoteParser(), 800),
		util.Prioritized(parser.NewParagraphParser(), 1000)),
	parser.WithInlineParsers(
		util.Prioritized(parser.NewCodeSpanParser(), 100), util.Prioritized(parser.NewLinkParser(), 200),
		util.Prioritized(parser.NewAutoLinkParser(), 300), util.Prioritized(parser.NewEmphasisParser(), 500)),
	parser.WithASTTransformers(util.Prioritized(tamer{}, 100)),
)))

// HTML renders Markdown.
func HTML(source string) (template.HTML, error) {
	var out strings.Builder
	err := converter.Convert([]byte(source), &out)
	return template.HTML(out.String()), err
}

var safeTarget = regexp.MustCompile(`(?i)^(https?://|mailto:|/[a-z])`)

// tamer turns images into links, links that lead anywhere else into their text, and headings into small ones.
type tamer struct{}

func (tamer) Transform(document *ast.Document, source text.Reader, _ parser.Context) {
	var nodes []ast.Node
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			nodes = append(nodes, node)
		}
		return ast.WalkContinue, nil
	})
	for _, node := range nodes {
		switch n := node.(type) {
		case *ast.Heading:
			n.Level = 4
		case *ast.Image:
			relink(n, n.Destination)
		case *ast.Link:
			relink(n, n.Destination)
		case *ast.AutoLink:
			if label := n.Label(source.Source()); n.AutoLinkType == ast.AutoLinkURL && !safeTarget.Match(label) {
				n.Parent().ReplaceChild(n.Parent(), n, ast.NewString(label))
			}
		}
	}
}

func relink(node ast.Node, target []byte) {
	parent := node.Parent()
	if !node.HasChildren() {
		node.AppendChild(node, ast.NewString(target))
	}
	if !safeTarget.Match(target) {
		for node.HasChildren() {
			parent.InsertBefore(parent, node, node.FirstChild())
		}
		parent.RemoveChild(parent, node)
		return
	}
	link := ast.NewLink()
	link.Destination = target
	for node.HasChildren() {
		link.AppendChild(link, node.FirstChild())
	}
	parent.ReplaceChild(parent, node, link)
}
