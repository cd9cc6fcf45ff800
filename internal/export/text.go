package export

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

const bufferSize = 64 << 10

func (t Table) writeCSV(ctx context.Context, out io.Writer) error {
	buffer := bufio.NewWriterSize(out, bufferSize)
	_, _ = buffer.WriteString("\uFEFF") // Without the mark, Excel reads Chinese as another encoding.
	file, record := csv.NewWriter(buffer), make([]string, len(t.Columns))
	for i, c := range t.Columns {
		record[i] = c.Name
	}
	_ = file.Write(record) // It fits in the buffer.
	err := t.Each(ctx, func(row []Cell) error {
		for i, c := range t.Columns {
			if record[i] = t.text(row, i); c.Kind == Text {
				record[i] = keepAsText(record[i])
			}
		}
		return file.Write(record)
	})
	if err != nil {
		return err
	}
	return buffer.Flush()
}

var (
	// A spreadsheet may be set to split at semicolons or tabs too, and then sees a cell start there.
	laterFormula = regexp.MustCompile(`([;\t][\s"]*)([=+@-])`)
	// Whole numbers of up to 11 digits come back as they were. These do not: longer ones, and what looks like a decimal, date or time.
	numberLike = regexp.MustCompile(`^(0\d*|\d{12,}|\d[\d.]*[eE][\d+-]*|\d*[.,]\d+%?|\d+%|\d+(,\d{3})+|\d{1,4}([-/:]\d{1,4}){1,2})$`)
)

// keepAsText puts an apostrophe before text that a spreadsheet would run as a formula, or would read
// as a number or date and so change.
func keepAsText(text string) string {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return text
	}
	if strings.Contains(text, ";") || strings.Contains(text, "\t") {
		text = laterFormula.ReplaceAllString(text, "$1'$2")
	}
	// Every row has a client's address, which is no number and need not meet the pattern.
	numeric := trimmed[0] <= '9' && strings.Count(trimmed, ".") < 2 && numberLike.MatchString(trimmed)
	if numeric || strings.IndexByte("=+-@'", trimmed[0]) >= 0 {
		return "'" + text
	}
	return text
}

// writeJSONL has amounts in minor units, as the API does.
func (t Table) writeJSONL(ctx context.Context, out io.Writer) error {
	buffer := bufio.NewWriterSize(out, bufferSize)
	var line Object
	err := t.Each(ctx, func(row []Cell) error {
		line = line[:0]
		for i, c := range t.Columns {
			if c.Kind == Serial || c.Kind == Count || c.Kind == Money {
				line.Number(c.Name, row[i].N)
			} else {
				line.Text(c.Name, t.text(row, i))
			}
		}
		line = append(line.Close(), '\n')
		_, err := buffer.Write(line)
		return err
	})
	if err != nil {
		return err
	}
	return buffer.Flush()
}

// Object is a JSON object being written. The audit log hashes its bytes, so they must never change, which
// no JSON library promises.
type Object []byte

func (o *Object) name(name string) {
	opening := `,"`
	if len(*o) == 0 {
		opening = `{"`
	}
	*o = append(append(append(*o, opening...), name...), `":`...)
}

// Number adds a member.
func (o *Object) Number(name string, n int64) {
	o.name(name)
	*o = strconv.AppendInt(*o, n, 10)
}

// Text adds a member. It escapes what JSON requires, and the characters that some readers take for a line's end.
func (o *Object) Text(name, text string) {
	o.name(name)
	*o = append(*o, '"')
	from := 0
	for i, r := range text {
		switch {
		case r == '"' || r == '\\':
			*o, from = append(append(*o, text[from:i]...), '\\'), i
		case r < ' ' || r == '\u0085' || r == '\u2028' || r == '\u2029':
			*o, from = fmt.Appendf(append(*o, text[from:i]...), `\u%04x`, r), i+len(string(r))
		}
	}
	*o = append(append(*o, text[from:]...), '"')
}

// Close gives the whole object.
func (o *Object) Close() []byte { return append(*o, '}') }
