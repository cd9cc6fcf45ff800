// Package proof is the audit log's Merkle tree (RFC 6962), and the export that carries proofs from it.
// It needs no database. docs/audit.md describes the format, which is stored and so never changes.
package proof

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"paydesk/internal/keys"
)

// TimeLayout is how the log writes a time, always in UTC.
const TimeLayout = "2006-01-02T15:04:05.000000Z"

// Digest hashes an entry's bytes.
func Digest(entry []byte) tlog.Hash { return sha256.Sum256(entry) }

// Leaf binds an entry to its time. The time stands outside the digest, so that an export can prove where its
// period ends without giving away the entries beyond it.
func Leaf(filedAt time.Time, digest tlog.Hash) tlog.Hash {
	var data [len(TimeLayout) + tlog.HashSize]byte
	return tlog.RecordHash(append(filedAt.UTC().AppendFormat(data[:0], TimeLayout), digest[:]...))
}

// Span is the entries after Lo, up to and including Hi.
type Span struct{ Lo, Hi int64 }

// Parts splits any run of entries into complete subtrees. Only those have stored hashes.
func (s Span) Parts() (parts []Span) {
	for lo := s.Lo; lo < s.Hi; lo = parts[len(parts)-1].Hi {
		parts = append(parts, Span{lo, lo + 1<<min(Span{lo, s.Hi}.Level(), bits.TrailingZeros64(uint64(lo)))})
	}
	return parts
}

// Level is the height of the largest complete subtree that is no longer than the span.
func (s Span) Level() int { return bits.Len64(uint64(s.Hi-s.Lo)) - 1 }

type node struct {
	Span
	hash tlog.Hash
}

// Frontier is the right edge of a tree: enough to give its root, and to add to it.
type Frontier struct{ nodes []node }

// Size counts the entries so far.
func (f *Frontier) Size() int64 {
	if len(f.nodes) == 0 {
		return 0
	}
	return f.nodes[len(f.nodes)-1].Hi
}

// Add appends a complete subtree. It gives that one's hash, and those of the subtrees that it completes.
func (f *Frontier) Add(s Span, hash tlog.Hash) (stored []byte) {
	stored = append(stored, hash[:]...)
	for n := len(f.nodes) - 1; n >= 0 && f.nodes[n].Hi-f.nodes[n].Lo == s.Hi-s.Lo; n-- {
		s.Lo, hash, f.nodes = f.nodes[n].Lo, tlog.NodeHash(f.nodes[n].hash, hash), f.nodes[:n]
		stored = append(stored, hash[:]...)
	}
	f.nodes = append(f.nodes, node{s, hash})
	return stored
}

// AddLeaf appends one entry.
func (f *Frontier) AddLeaf(leaf tlog.Hash) []byte { return f.Add(Span{f.Size(), f.Size() + 1}, leaf) }

// Root is the hash of the whole.
func (f *Frontier) Root() (root tlog.Hash) {
	for i := len(f.nodes) - 1; i >= 0; i-- {
		if i == len(f.nodes)-1 {
			root = f.nodes[i].hash
		} else {
			root = tlog.NodeHash(f.nodes[i].hash, root)
		}
	}
	return root
}

// Walk visits entries in rising order. Each proof reaches only to the smallest subtree that earlier ones have
// vouched for, so a run of entries takes about one hash each, and yet each is verified where it stands.
type Walk struct {
	// ahead are the subtrees still to come, the nearest last.
	ahead []node
}

// NewWalk starts before the first entry of a tree.
func NewWalk(tree tlog.Tree) *Walk { return &Walk{ahead: []node{{Span{0, tree.N}, tree.Hash}}} }

// Path gives the subtrees whose hashes prove an entry, the lowest first. seq must be past the last, and in the tree.
func (w *Walk) Path(seq int64) []Span {
	_, _, siblings := w.step(seq)
	return siblings
}

// step also gives the subtree that the path leads to, and those that were passed over on the way to it.
func (w *Walk) step(seq int64) (top node, passed []node, siblings []Span) {
	for {
		top, w.ahead = w.ahead[len(w.ahead)-1], w.ahead[:len(w.ahead)-1]
		if seq <= top.Hi {
			break
		}
		passed = append(passed, top)
	}
	for s := top.Span; s.Hi-s.Lo > 1; {
		if middle := s.Lo + 1<<(Span{s.Lo, s.Hi - 1}).Level(); seq <= middle {
			siblings, w.ahead = append(siblings, Span{middle, s.Hi}), append(w.ahead, node{Span: Span{middle, s.Hi}})
			s.Hi = middle
		} else {
			siblings, s.Lo = append(siblings, Span{s.Lo, middle}), middle
		}
	}
	slices.Reverse(siblings)
	return top, passed, siblings
}

// check verifies the next entry. If behind is not nil, it grows into the tree as it stood with that entry.
func (w *Walk) check(seq int64, leaf tlog.Hash, proof []tlog.Hash, behind *Frontier) bool {
	top, passed, siblings := w.step(seq)
	if len(proof) != len(siblings) {
		return false
	}
	hash, next, firstLeft := leaf, len(w.ahead)-1, len(passed)
	for i, sibling := range siblings {
		if sibling.Lo >= seq {
			hash, w.ahead[next].hash = tlog.NodeHash(hash, proof[i]), proof[i]
			next--
		} else {
			hash, passed = tlog.NodeHash(proof[i], hash), slices.Insert(passed, firstLeft, node{sibling, proof[i]})
		}
	}
	if behind != nil {
		for _, n := range append(passed, node{Span{seq - 1, seq}, leaf}) {
			behind.Add(n.Span, n.hash)
		}
	}
	return hash == top.hash
}

// Sign makes a checkpoint: a signed note of the log's origin, size and root.
func Sign(tree tlog.Tree, signer note.Signer) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", keys.Origin, tree.N, tree.Hash)}, signer)
	return string(signed), err
}

// ErrOtherKey is for a note that the given key did not sign.
var ErrOtherKey = errors.New("it was not signed by this key")

// Open verifies a checkpoint.
func Open(checkpoint, publicKey string) (tree tlog.Tree, err error) {
	lines, err := openNote(checkpoint, publicKey, keys.Origin, 2)
	if err != nil {
		return tree, err
	}
	if tree.N, err = strconv.ParseInt(lines[0], 10, 63); err == nil {
		tree.Hash, err = tlog.ParseHash(lines[1])
	}
	return tree, err
}

// openNote gives the lines after the first, which says what kind of note it is.
func openNote(signed, publicKey, kind string, length int) ([]string, error) {
	verifier, err := note.NewVerifier(publicKey)
	if err != nil {
		return nil, errors.New("the key is not one that console audit pubkey printed")
	}
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if _, other := errors.AsType[*note.UnverifiedNoteError](err); other {
		return nil, ErrOtherKey
	}
	if err != nil {
		return nil, errors.New("it was changed after it was signed")
	}
	lines := strings.Fields(opened.Text)
	if len(lines) != length+1 || lines[0] != kind {
		return nil, errors.New("it is another kind of note")
	}
	return lines[1:], nil
}
