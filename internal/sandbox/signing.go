package sandbox

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sort"
	"strings"
)

// Keys are both sides' key pairs, and the two files that the merchant is given.
type Keys struct {
	Alipay, Merchant                      *rsa.PrivateKey
	MerchantPrivateFile, AlipayPublicFile string
}

// NewKeys makes new keys, and writes the merchant's files into dir.
func NewKeys(dir string) (keys Keys, err error) {
	if keys.Alipay, err = rsa.GenerateKey(rand.Reader, 2048); err != nil {
		return keys, err
	}
	if keys.Merchant, err = rsa.GenerateKey(rand.Reader, 2048); err != nil {
		return keys, err
	}
	public, err := x509.MarshalPKIXPublicKey(&keys.Alipay.PublicKey)
	keys.MerchantPrivateFile, keys.AlipayPublicFile = filepath.Join(dir, "sandbox-merchant.pem"), filepath.Join(dir, "sandbox-alipay.pem")
	private := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(keys.Merchant)}
	return keys, errors.Join(err, os.WriteFile(keys.MerchantPrivateFile, pem.EncodeToMemory(private), 0o600),
		os.WriteFile(keys.AlipayPublicFile, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))
}

func canonical(fields url.Values) string {
	names := make([]string, 0, len(fields))
	for name := range fields {
		names = append(names, name)
	}
	sort.Strings(names)
	pairs := make([]string, len(names))
	for i, name := range names {
		pairs[i] = name + "=" + fields[name][0]
	}
	return strings.Join(pairs, "&")
}

func (a *Alipay) signature(text string) string {
	hash := sha256.Sum256([]byte(text))
	raw, err := a.key.Sign(rand.Reader, hash[:], crypto.SHA256)
	if err != nil {
		panic(err)
	}
	return base64.StdEncoding.EncodeToString(raw)
}

// Sign turns the fields of a notice into its body.
func (a *Alipay) Sign(fields url.Values) string {
	return fields.Encode() + "&sign_type=RSA2&sign=" + url.QueryEscape(a.signature(canonical(fields)))
}

// Reply wraps a result, given as JSON text, in a signed gateway reply.
func (a *Alipay) Reply(method, result string) string {
	return fmt.Sprintf(`{"%s_response":%s,"sign":"%s"}`, strings.ReplaceAll(method, ".", "_"), result, a.signature(result))
}

// checkRequest verifies the merchant's signature, and takes it out of the fields.
func (a *Alipay) checkRequest(fields url.Values) error {
	for _, name := range []string{"app_id", "method", "charset", "sign_type", "timestamp", "version", "biz_content", "sign"} {
		if fields.Get(name) == "" {
			return fmt.Errorf("%s is missing", name)
		}
	}
	raw, err := base64.StdEncoding.DecodeString(fields.Get("sign"))
	fields.Del("sign")
	hash := sha256.Sum256([]byte(canonical(fields)))
	if err != nil || fields.Get("app_id") != AppID || rsa.VerifyPKCS1v15(a.merchant, crypto.SHA256, hash[:], raw) != nil {
		return errors.New("the signature is wrong")
	}
	return nil
}
