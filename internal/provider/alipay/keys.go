package alipay

import (
	"crypto"
	"crypto/md5" // Alipay names certificates by MD5; nothing is secured by it.
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"paydesk/internal/config"
)

type keys struct {
	private *rsa.PrivateKey
	// trusted are Alipay's keys, by certificate name where they have one. Two allow a rollover.
	trusted []trustedKey
	// appCert and rootCert are the names sent in certificate mode.
	appCert, rootCert string
}

type trustedKey struct {
	cert string
	key  *rsa.PublicKey
}

func loadKeys(c config.Alipay) (k keys, err error) {
	if k.private, err = loadPrivate(c.PrivateKeyFile); err != nil {
		return k, fmt.Errorf("CONSOLE_ALIPAY_PRIVATE_KEY_FILE: %w", err)
	}
	if k.trusted, err = loadTrusted(c.PublicKeyFile); err != nil {
		return k, fmt.Errorf("CONSOLE_ALIPAY_PUBLIC_KEY_FILE: %w", err)
	}
	if k.trusted[0].key.Equal(k.private.Public()) {
		return k, errors.New("CONSOLE_ALIPAY_PUBLIC_KEY_FILE holds your application's own key; it must hold Alipay's")
	}
	if c.AppCertFile == "" {
		return k, nil
	}
	if k.trusted[0].cert == "" {
		return k, errors.New("CONSOLE_ALIPAY_PUBLIC_KEY_FILE must hold Alipay's certificate in certificate mode")
	}
	app, err := loadCertificates(c.AppCertFile)
	if err != nil {
		return k, fmt.Errorf("CONSOLE_ALIPAY_APP_CERT_FILE: %w", err)
	}
	roots, err := loadCertificates(c.RootCertFile)
	if err != nil {
		return k, fmt.Errorf("CONSOLE_ALIPAY_ROOT_CERT_FILE: %w", err)
	}
	var names []string
	for _, root := range roots {
		names = append(names, certName(root))
	}
	k.appCert, k.rootCert = certName(app[0]), strings.Join(names, "_")
	return k, nil
}

// readBlocks reads PEM, or the bare base64 that Alipay's key tool writes.
func readBlocks(path string) (blocks [][]byte, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		// The setting may hold the key itself by mistake, so the message must not quote it.
		return nil, fmt.Errorf("cannot read the file: %w", errors.Unwrap(err))
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	if blocks != nil {
		return blocks, nil
	}
	bare, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, errors.New("the file is neither PEM nor base64")
	}
	return [][]byte{bare}, nil
}

func loadPrivate(path string) (*rsa.PrivateKey, error) {
	blocks, err := readBlocks(path)
	if err != nil {
		return nil, err
	}
	if key, err := x509.ParsePKCS1PrivateKey(blocks[0]); err == nil {
		return key, nil
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(blocks[0])
	if key, ok := parsed.(*rsa.PrivateKey); ok {
		return key, nil
	}
	return nil, errors.New("the file holds no RSA private key in PKCS#1 or PKCS#8 form")
}

func loadTrusted(path string) (trusted []trustedKey, err error) {
	blocks, err := readBlocks(path)
	if err != nil {
		return nil, err
	}
	for i, block := range blocks {
		parsed, _ := x509.ParsePKIXPublicKey(block)
		name := ""
		// Alipay's file ends with the authority that issued it, whose key signs no messages.
		if cert, err := x509.ParseCertificate(block); err == nil && (i == 0 || !cert.IsCA) {
			parsed, name = cert.PublicKey, certName(cert)
		}
		if key, ok := parsed.(*rsa.PublicKey); ok {
			trusted = append(trusted, trustedKey{cert: name, key: key})
		}
	}
	if trusted == nil {
		return nil, errors.New("the file holds no RSA public key or certificate")
	}
	return trusted, nil
}

// loadCertificates keeps those signed with RSA. Alipay's root bundle has others, which its own names leave out.
func loadCertificates(path string) (certs []*x509.Certificate, err error) {
	blocks, err := readBlocks(path)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if cert, err := x509.ParseCertificate(block); err == nil && strings.HasSuffix(cert.SignatureAlgorithm.String(), "-RSA") {
			certs = append(certs, cert)
		}
	}
	if certs == nil {
		return nil, errors.New("the file holds no RSA certificate")
	}
	return certs, nil
}

func certName(cert *x509.Certificate) string {
	sum := md5.Sum([]byte(cert.Issuer.String() + cert.SerialNumber.String()))
	return hex.EncodeToString(sum[:])
}

// signedText joins the fields in byte order, as they are, leaving some out.
func signedText(fields url.Values, without ...string) []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(without, name) {
			continue
		}
		if text != nil {
			text = append(text, '&')
		}
		text = append(append(append(text, name...), '='), fields.Get(name)...)
	}
	return text
}

func (k keys) sign(text []byte) (string, error) {
	sum := sha256.Sum256(text)
	signature, err := rsa.SignPKCS1v15(nil, k.private, crypto.SHA256, sum[:])
	return base64.StdEncoding.EncodeToString(signature), err
}

var errUnsigned = errors.New("it is not signed")

// verify always uses SHA-256, whatever a message says of itself.
func (k keys) verify(text []byte, signature string) error {
	if signature == "" {
		return errUnsigned
	}
	raw, _ := base64.StdEncoding.DecodeString(signature)
	sum := sha256.Sum256(text)
	for _, trusted := range k.trusted {
		if rsa.VerifyPKCS1v15(trusted.key, crypto.SHA256, sum[:], raw) == nil {
			return nil
		}
	}
	return errors.New("its signature does not match Alipay's key")
}
