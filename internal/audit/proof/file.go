package proof

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/keys"
)

const (
	format = "paydesk-audit/1"
	// endKind is the first line of the note that ends a file.
	endKind = keys.Origin + "/export"
)

// Header is a file's first line: what it claims to hold.
type Header struct {
	Format     string `json:"format"`
	Checkpoint string `json:"checkpoint"`
	// The period runs from From up to, but not including, Before. Its days were counted in TimeZone.
	From     time.Time `json:"from,omitzero"`
	Before   time.Time `json:"before,omitzero"`
	TimeZone string    `json:"time_zone"`
	// Filter is empty if the file holds its whole period.
	Filter     string    `json:"filter,omitempty"`
	ExportedAt time.Time `json:"exported_at"`
	ExportedBy string    `json:"exported_by"`
}

func (h Header) early(t time.Time) bool { return t.Before(h.From) }
func (h Header) late(t time.Time) bool  { return !h.Before.IsZero() && !t.Before(h.Before) }

// Writer writes a file: a header, a line for each entry or witness, and a signed end.
type Writer struct {
	out      *bufio.Writer
	sum      hash.Hash
	filtered bool
	line     []byte
	// last is the number on the line before.
	last int64
}

// NewWriter starts a file.
func NewWriter(out io.Writer, h Header) (*Writer, error) {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), sum: sha256.New(), filtered: h.Filter != ""}
	h.Format = format
	line, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	return w, w.write(line)
}

func (w *Writer) write(line []byte) error {
	line = append(line, '\n')
	w.line = line
	w.sum.Write(w.line)
	_, err := w.out.Write(w.line)
	return err
}

// Add writes an entry. A witness only marks a place in the log, so it has the digest in place of the entry.
func (w *Writer) Add(seq int64, filedAt time.Time, entry []byte, witness bool, proof []tlog.Hash) error {
	line := strconv.AppendInt(append(w.line[:0], `{"seq":`...), seq, 10)
	if w.filtered {
		line = strconv.AppendInt(append(line, `,"follows":`...), w.last, 10)
	}
	line = filedAt.UTC().AppendFormat(append(line, `,"filed_at":"`...), TimeLayout)
	if w.last = seq; witness {
		line = appendHash(append(line, `","digest":`...), Digest(entry))
	} else {
		line = append(append(line, `","entry":`...), entry...)
	}
	line = append(line, `,"proof":[`...)
	for i, hash := range proof {
		if i > 0 {
			line = append(line, ',')
		}
		line = appendHash(line, hash)
	}
	return w.write(append(line, "]}"...))
}

func appendHash(line []byte, hash tlog.Hash) []byte {
	return append(base64.StdEncoding.AppendEncode(append(line, '"'), hash[:]), '"')
}

// End signs all that was written, so that no line can be taken away or changed, the header included.
func (w *Writer) End(signer note.Signer) error {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%x\n", endKind, w.last, w.sum.Sum(nil))}, signer)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(w.out).Encode(struct {
		End string `json:"end"`
	}{string(signed)}); err != nil {
		return err
	}
	return w.out.Flush()
}
