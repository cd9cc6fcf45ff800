package proof

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paydesk/internal/keys"
)

// maxLine is far above the longest entry, which holds a few texts of 4,000 characters.
const maxLine = 1 << 20

// Verified is what an intact file proves.
type Verified struct {
	Header
	Tree                 tlog.Tree
	Entries, First, Last int64
	// Open is set if the log ended within the period, so that more of it may have been logged since.
	Open bool
}

type line struct {
	Seq     int64           `json:"seq"`
	Follows int64           `json:"follows"`
	FiledAt time.Time       `json:"filed_at"`
	Entry   json.RawMessage `json:"entry"`
	Digest  tlog.Hash       `json:"digest"`
	Proof   []tlog.Hash     `json:"proof"`
	End     string          `json:"end"`
}

// lines forgives what a text editor or a shell does to a file: a byte order mark, other line ends, empty lines.
type lines struct {
	*bufio.Scanner
	number int
}

func newLines(file io.Reader) *lines {
	scanner := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	return &lines{Scanner: scanner}
}

// next gives nil at the end.
func (l *lines) next() []byte {
	for l.Scan() {
		if l.number++; len(bytes.TrimSpace(l.Bytes())) > 0 {
			return bytes.TrimSpace(l.Bytes())
		}
	}
	return nil
}

// ReadEarlier verifies what an auditor kept from an earlier review: an export, or a checkpoint, which has only a tree.
func ReadEarlier(file io.Reader, publicKey string) (v Verified, err error) {
	in := newLines(file)
	first := in.next()
	if string(first) != keys.Origin {
		return verify(in, first, publicKey, tlog.Tree{})
	}
	v.Tree, err = Open(fmt.Sprintf("%s\n%s\n%s\n\n%s\n", keys.Origin, string(in.next()), string(in.next()), in.next()), publicKey)
	return v, err
}

type verifier struct {
	Verified
	walk *Walk
	// last is the line before.
	last line
	// behind follows the tree until it is the size of earlier, and is nil from then on.
	earlier tlog.Tree
	behind  *Frontier
}

// Verify checks a file against the public key and, unless its size is 0, against an earlier checkpoint.
// Its error names the first entry that is not as it was logged.
func Verify(file io.Reader, publicKey string, earlier tlog.Tree) (Verified, error) {
	in := newLines(file)
	return verify(in, in.next(), publicKey, earlier)
}

func verify(in *lines, text []byte, publicKey string, earlier tlog.Tree) (Verified, error) {
	sum, v := sha256.New(), verifier{earlier: earlier}
	if err := v.start(text, publicKey); err != nil {
		return Verified{}, errors.Join(in.Err(), err)
	}
	for {
		sum.Write(text)
		sum.Write([]byte{'\n'})
		if text = in.next(); text == nil && in.Err() != nil {
			return Verified{}, fmt.Errorf("line %d, after entry %d, cannot be read: %w", in.number+1, v.last.Seq, in.Err())
		}
		if text == nil {
			return Verified{}, fmt.Errorf("the file is cut off after line %d: %s", in.number, v.cutOff())
		}
		var l line
		var err error
		switch {
		case json.Unmarshal(text, &l) != nil || (l.End == "" && l.Seq == 0):
			err = fmt.Errorf("it is damaged, cut off or no line of an export: %s", v.cutOff())
		case l.End == "":
			err = v.add(l)
		case in.next() != nil:
			err = errors.New("it was added or moved: nothing may follow the signed end")
		default:
			if err = v.end(l, text, publicKey, sum.Sum(nil)); err == nil {
				return v.Verified, errors.Join(in.Err(), v.extends())
			}
		}
		if err != nil {
			return Verified{}, fmt.Errorf("line %d: %w", in.number, err)
		}
	}
}

func (v *verifier) start(text []byte, publicKey string) (err error) {
	if json.Unmarshal(text, &v.Header) != nil || !strings.HasPrefix(v.Format, "paydesk-audit/") {
		return errors.New("line 1 is not the header of the audit log's JSONL export; CSV, XLSX and reports carry no proof")
	}
	if v.Format != format {
		return fmt.Errorf("the format is %.40q, and this program reads %s", v.Format, format)
	}
	if v.Tree, err = Open(v.Checkpoint, publicKey); err != nil {
		return fmt.Errorf("the file's checkpoint: %w", err)
	}
	if v.walk = NewWalk(v.Tree); v.earlier.N > 0 && v.earlier != v.Tree {
		v.behind = new(Frontier)
	}
	return nil
}

func (v *verifier) cutOff() string {
	switch {
	case v.last.Seq == 0:
		return "no entry comes before it"
	case v.Filter != "" || v.last.Seq == v.Tree.N:
		return fmt.Sprintf("entry %d is the last intact one", v.last.Seq)
	}
	return fmt.Sprintf("entry %d is the first that is not intact", v.last.Seq+1)
}

func (v *verifier) add(l line) error {
	witness := l.Entry == nil
	if !witness {
		l.Digest = Digest(l.Entry)
	}
	switch inPeriod := !v.early(l.FiledAt) && !v.late(l.FiledAt); {
	case l.Seq <= v.last.Seq || l.Seq > v.Tree.N:
		return fmt.Errorf("entry %d was added, repeated or moved: it follows entry %d, in a log of %d", l.Seq, v.last.Seq, v.Tree.N)
	case v.Filter != "" && l.Follows != v.last.Seq:
		return fmt.Errorf("entry %d was removed or moved: entry %d should follow it", l.Follows, l.Seq)
	case v.Filter == "" && l.Seq > v.last.Seq+1 && !v.early(l.FiledAt) && !v.late(v.last.FiledAt):
		// Times never fall, so a gap holds nothing of the period only if it ends before it or starts after it.
		if v.Entries == 0 && !v.From.IsZero() {
			return fmt.Errorf("entry %d was removed or moved: it must come before entry %d", l.Seq-1, l.Seq)
		}
		return fmt.Errorf("entry %d was removed or moved: entry %d stands in its place", v.last.Seq+1, l.Seq)
	case !v.walk.check(l.Seq, Leaf(l.FiledAt, l.Digest), l.Proof, v.behind):
		return fmt.Errorf("entry %d was edited or added: it is not what the signed log holds", l.Seq)
	case l.FiledAt.Before(v.last.FiledAt):
		return fmt.Errorf("entry %d is filed earlier than the one before it, so no period can be proved", l.Seq)
	case inPeriod && witness && v.Filter == "":
		return fmt.Errorf("entry %d is in the period, but its content was removed", l.Seq)
	case !inPeriod && !witness:
		return fmt.Errorf("entry %d is outside the period that the header states", l.Seq)
	}
	if v.behind != nil && l.Seq == v.earlier.N {
		if v.behind.Root() != v.earlier.Hash {
			return fmt.Errorf("history was rewritten: the log up to entry %d is not what the earlier checkpoint signed", l.Seq)
		}
		v.behind = nil
	}
	if v.last = l; !witness {
		v.Entries, v.First, v.Last = v.Entries+1, cmp.Or(v.First, l.Seq), l.Seq
	}
	return nil
}

func (v *verifier) end(l line, text []byte, publicKey string, sum []byte) error {
	signed, err := openNote(l.End, publicKey, endKind, 2)
	if err != nil {
		return fmt.Errorf("the signed end: %w", err)
	}
	last, _ := strconv.ParseInt(signed[0], 10, 64)
	plain, _ := json.Marshal(l.End)
	switch v.Open = !v.late(v.last.FiledAt); {
	case v.Filter == "" && v.Open && v.last.Seq < v.Tree.N:
		return fmt.Errorf("entry %d was removed: the file ends before its period does", v.last.Seq+1)
	case last != v.last.Seq:
		return fmt.Errorf("entry %d was removed: the file was signed as ending with it", last)
	case signed[1] != fmt.Sprintf("%x", sum) || string(text) != `{"end":`+string(plain)+"}":
		return errors.New("its entries are genuine, but the header or the form of a line was changed after it was signed")
	}
	return nil
}

func (v *verifier) extends() error {
	switch {
	case v.behind == nil:
		return nil
	case v.earlier.N >= v.Tree.N:
		return fmt.Errorf("the other checkpoint signs %d entries, and this file's log has %d: either it is the later one, or history was cut or rewritten", v.earlier.N, v.Tree.N)
	}
	return fmt.Errorf("the file is intact, but has no line for entry %d, where the earlier checkpoint ends. Verify an unfiltered export that reaches back to it", v.earlier.N)
}
