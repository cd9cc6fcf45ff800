// Package keys holds the two secrets that must stay out of the database: the key that signs the audit log,
// and the one that encrypts second factors. They are files, made at first use.
package keys

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// Origin is the name of the signing key, and the first line of what it signs.
const Origin = "paydesk-audit"

// Keys are a server's secrets.
type Keys struct {
	Signer note.Signer
	// PublicKey verifies what Signer signs.
	PublicKey string
	box       cipher.AEAD
}

const (
	auditFile   = "audit.key"
	secretsFile = "secrets.key"
)

// Load reads the keys in a folder, and makes those that are missing.
func Load(dir string) (k Keys, err error) {
	pair, auditErr := readOrMake(filepath.Join(dir, auditFile), func() string {
		private, public, _ := note.GenerateKey(rand.Reader, Origin) // It fails only if the system has no randomness.
		return private + "\n" + public
	})
	secret, secretErr := readOrMake(filepath.Join(dir, secretsFile), func() string {
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		return base64.StdEncoding.EncodeToString(key)
	})
	if err := cmp.Or(auditErr, secretErr); err != nil {
		return k, fmt.Errorf("keep the server's keys in %s, which CONSOLE_KEY_DIR can move: %w", dir, err)
	}
	if k.Signer, k.PublicKey, err = parsePair(pair); err != nil {
		return k, fmt.Errorf("%s is damaged; restore it from a backup", filepath.Join(dir, auditFile))
	}
	key, _ := base64.StdEncoding.DecodeString(secret)
	block, err := aes.NewCipher(key)
	if err != nil {
		return k, fmt.Errorf("%s is damaged; restore it from a backup", filepath.Join(dir, secretsFile))
	}
	k.box, err = cipher.NewGCMWithRandomNonce(block)
	return k, err
}

// PublicKeyIn reads the public key in a folder, and makes nothing. It is empty if there is none.
func PublicKeyIn(dir string) (string, error) {
	pair, err := os.ReadFile(filepath.Join(dir, auditFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	_, public, err := parsePair(string(pair))
	return public, err
}

func parsePair(text string) (note.Signer, string, error) {
	lines := append(strings.Fields(text), "", "")
	signer, err := note.NewSigner(lines[0])
	if err != nil {
		return nil, "", err
	}
	if verifier, err := note.NewVerifier(lines[1]); err != nil || verifier.KeyHash() != signer.KeyHash() {
		return nil, "", errors.New("the public key is not that of the private one")
	}
	return signer, lines[1], nil
}

// readOrMake gives a new file its name only once it is whole, so that servers which start together agree on it.
func readOrMake(path string, generate func() string) (string, error) {
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(text)), err
	}
	// Others may pass through the folders, as the embedded database's account must. The files are ours alone.
	if err := os.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(generate() + "\n")
	if err := cmp.Or(err, file.Sync(), file.Close(), os.Link(file.Name(), path)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	text, err = os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// Encrypt gives text that only Decrypt, for the same purpose, can read.
func (k Keys) Encrypt(purpose, plain string) string {
	return base64.RawURLEncoding.EncodeToString(k.box.Seal(nil, nil, []byte(plain), []byte(purpose)))
}

// Decrypt reports false for text that was changed, or made under another key or for another purpose.
func (k Keys) Decrypt(purpose, text string) (string, bool) {
	sealed, _ := base64.RawURLEncoding.DecodeString(text)
	plain, err := k.box.Open(nil, nil, sealed, []byte(purpose))
	return string(plain), err == nil
}
