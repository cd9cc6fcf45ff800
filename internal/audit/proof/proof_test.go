package proof_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"

	"paydesk/internal/audit/proof"
	"paydesk/internal/keys"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// log is built with tlog alone, so that our tree is checked against another's. Entry n is filed at hour n.
type log struct {
	keys.Keys
	entries [][]byte
	stored  []tlog.Hash
}

func hour(n int64) time.Time { return time.Date(2027, 1, 1, int(n), 0, 0, 0, time.UTC) }

func (l *log) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, l.stored[i])
	}
	return hashes, nil
}

func newLog(k keys.Keys, size int64, edited int64) *log {
	l := &log{Keys: k}
	for n := range size {
		entry := fmt.Appendf(nil, `{"actor":"a%d","edited":%t}`, n+1, n+1 == edited)
		l.entries = append(l.entries, entry)
		l.stored = append(l.stored, must(tlog.StoredHashesForRecordHash(n, proof.Leaf(hour(n+1), proof.Digest(entry)), l))...)
	}
	return l
}

func (l *log) tree(size int64) tlog.Tree {
	return tlog.Tree{N: size, Hash: must(tlog.TreeHash(size, l))}
}

// export writes the entries named. A negative number is a witness.
func (l *log) export(h proof.Header, numbers ...int64) []string {
	var out bytes.Buffer
	tree := l.tree(int64(len(l.entries)))
	h.Checkpoint = must(proof.Sign(tree, l.Signer))
	file, walk := must(proof.NewWriter(&out, h)), proof.NewWalk(tree)
	for _, n := range numbers {
		seq := max(n, -n)
		var hashes []tlog.Hash
		for _, span := range walk.Path(seq) {
			var f proof.Frontier
			for _, part := range span.Parts() {
				f.Add(part, l.stored[tlog.StoredHashIndex(part.Level(), part.Lo>>part.Level())])
			}
			hashes = append(hashes, f.Root())
		}
		must(0, file.Add(seq, hour(seq), l.entries[seq-1], n < 0, hashes))
	}
	must(0, file.End(l.Signer))
	return strings.Split(strings.TrimSpace(out.String()), "\n")
}

func (l *log) verify(lines []string, earlier tlog.Tree) (proof.Verified, error) {
	return proof.Verify(strings.NewReader(strings.Join(lines, "\n")), l.PublicKey, earlier)
}

func run(first, last int64) (numbers []int64) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestAnySelectionOfAnyLogVerifiesAndExtendsItsPast(t *testing.T) {
	k, random := must(keys.Load(t.TempDir())), rand.New(rand.NewPCG(1, 1))
	for size := int64(1); size <= 70; size++ {
		l := newLog(k, size, 0)
		var edge proof.Frontier
		for n, entry := range l.entries {
			edge.AddLeaf(proof.Leaf(hour(int64(n+1)), proof.Digest(entry)))
		}
		chosen := slices.DeleteFunc(run(1, size), func(n int64) bool { return random.IntN(3) > 0 && n != (size+1)/2 })
		lines := l.export(proof.Header{Filter: "some"}, chosen...)
		since := chosen[random.IntN(len(chosen))]
		if v, err := l.verify(lines, l.tree(since)); err != nil || v.Entries != int64(len(chosen)) || edge.Root() != l.tree(size).Hash {
			t.Fatalf("size %d, entries %v, since %d: %+v, %v", size, chosen, since, v, err)
		}
		if _, err := l.verify(lines, newLog(k, since, 1+random.Int64N(since)).tree(since)); err == nil || !strings.Contains(err.Error(), "rewritten") {
			t.Fatalf("size %d, another history up to %d: %v", size, since, err)
		}
	}
}

func TestEveryTamperingNamesItsFirstEntry(t *testing.T) {
	k := must(keys.Load(t.TempDir()))
	l := newLog(k, 23, 0)
	for name, c := range map[string]struct {
		header  proof.Header
		numbers []int64
	}{
		"whole":    {proof.Header{}, run(1, 23)},
		"period":   {proof.Header{From: hour(6), Before: hour(18)}, slices.Concat([]int64{-5}, run(6, 17), []int64{-18})},
		"filtered": {proof.Header{Filter: "odd"}, []int64{3, 4, 9, 16, 17, 22}},
	} {
		lines := l.export(c.header, c.numbers...)
		must(l.verify(lines, tlog.Tree{}))
		for i, n := range c.numbers {
			at, seq := i+1, max(n, -n)
			// The forger also works out every proof again, as if the log had always been so.
			forged := newLog(k, 23, seq).export(c.header, c.numbers...)
			for how, tampered := range map[string][]string{
				"edited":   slices.Concat(lines[:at], forged[at:]),
				"redated":  slices.Concat(lines[:at], []string{strings.Replace(lines[at], ":00.000000Z", ":01.000000Z", 1)}, lines[at+1:]),
				"removed":  slices.Concat(lines[:at], lines[at+1:]),
				"repeated": slices.Concat(lines[:at+1], lines[at:]),
				"added":    slices.Concat(lines[:at], forged[at:at+1], lines[at:]),
				"moved":    slices.Concat(lines[:at], lines[at+1:at+2], lines[at:at+1], lines[at+2:]),
				"cut off":  lines[:at],
				"torn":     append(slices.Clone(lines[:at]), lines[at][:30]),
			} {
				want := fmt.Sprint("entry ", seq, " ")
				switch {
				case (how == "cut off" || how == "torn") && (i == 0 || name == "filtered"):
					want = "cut off"
				case how == "moved" && at == len(c.numbers):
					want = "nothing may follow"
				}
				if _, err := l.verify(tampered, tlog.Tree{}); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s, entry %d %s: %v", name, seq, how, err)
				}
			}
		}
	}
}

// Even whoever holds the key cannot pass off part of a period as all of it.
func TestSignedButIncompletePeriodFails(t *testing.T) {
	l, period := newLog(must(keys.Load(t.TempDir())), 12, 0), proof.Header{From: hour(4), Before: hour(8)}
	for want, numbers := range map[string][]int64{
		"entry 3 was removed": {4, 5, 6, 7, -8}, "entry 5 was removed": {-3, 4, 6, 7, -8}, "entry 8 was removed": {-3, 4, 5, 6, 7},
		"entry 4 is in the period": {-3, -4, 5, 6, 7, -8}, "entry 7 was removed": {-3, 4, 5, 6, -8}, "entry 8 is outside": {-3, 4, 5, 6, 7, 8},
	} {
		if _, err := l.verify(l.export(period, numbers...), tlog.Tree{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", numbers, err, want)
		}
	}
	if v := must(l.verify(l.export(period, -1, -3, 4, 5, 6, 7, -8, -11), tlog.Tree{})); v.Entries != 4 || v.Open {
		t.Errorf("%+v", v)
	}
}

func TestEveryByteCounts(t *testing.T) {
	l := newLog(must(keys.Load(t.TempDir())), 5, 0)
	file := strings.Join(l.export(proof.Header{From: hour(2), TimeZone: "UTC", Filter: "f", ExportedBy: "me"}, -1, 2, 4), "\n")
	for i := range file {
		if _, err := l.verify([]string{file[:i] + "#" + file[i+1:]}, tlog.Tree{}); err == nil {
			t.Errorf("byte %d could be changed: %s", i, file[max(0, i-30):i+1])
		}
	}
	other := must(keys.Load(t.TempDir())).PublicKey
	if _, err := proof.Verify(strings.NewReader(file), other, tlog.Tree{}); err == nil || !strings.Contains(err.Error(), "not signed by this key") {
		t.Errorf("under another key: %v", err)
	}
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file))
	for _, saved := range []string{"\uFEFF" + file, strings.ReplaceAll(file, "\n", "\r\n\r\n") + "\r\n", utf16} {
		if _, err := l.verify([]string{saved}, tlog.Tree{}); err != nil {
			t.Errorf("as another program saved it: %v", err)
		}
	}
}

// What was exported must verify in every later release.
func TestStoredExportStillVerifies(t *testing.T) {
	key, file := strings.TrimSpace(string(must(os.ReadFile("testdata/key.txt")))), must(os.ReadFile("testdata/export.jsonl"))
	earlier := must(proof.ReadEarlier(bytes.NewReader(must(os.ReadFile("testdata/checkpoint.txt"))), key)).Tree
	if v := must(proof.Verify(bytes.NewReader(file), key, earlier)); v.Entries != v.Tree.N || earlier.N == 0 || earlier.N >= v.Tree.N {
		t.Errorf("%+v after %+v", v, earlier)
	}
}

// FuzzVerify splices bytes into an export. Whatever still verifies must hold every entry, unchanged.
func FuzzVerify(f *testing.F) {
	f.Add(0, 0, "")
	f.Add(700, 1, `,"entry":{}`)
	f.Add(400, 90, "\n{\"seq\":-9223372036854775808,\"follows\":9223372036854775807}\n")
	l := newLog(must(keys.Load(f.TempDir())), 5, 0)
	whole := strings.Join(l.export(proof.Header{}, run(1, 5)...), "\n")
	f.Fuzz(func(t *testing.T, at, cut int, insert string) {
		at = min(max(at, 0), len(whole))
		file := whole[:at] + insert + whole[at+min(max(cut, 0), len(whole)-at):]
		_, _ = proof.ReadEarlier(strings.NewReader(file), l.PublicKey)
		v, err := l.verify([]string{file}, l.tree(2))
		if err != nil && file == whole {
			t.Fatal(err)
		}
		for _, entry := range l.entries {
			if err == nil && (v.Entries != 5 || strings.Count(file, `"entry"`) != 5 || !strings.Contains(file, string(entry))) {
				t.Fatalf("this verifies:\n%s", file)
			}
		}
	})
}
