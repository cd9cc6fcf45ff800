package sandbox

import (
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// The one account of the mail server.
const (
	MailUser     = "paydesk"
	MailPassword = "sandbox-password"
)

// Mail is one e-mail that was accepted.
type Mail struct{ ID, From, To, Subject, Text string }

// Mailbox is an SMTP server that keeps what it is given. It has no mailbox for addresses that start with "nobody".
type Mailbox struct {
	// Down has every mail turned away for now.
	Down atomic.Bool

	mutex sync.Mutex
	mails []Mail
}

// Serve takes mail on the listener until stop is called.
func (m *Mailbox) Serve(listener net.Listener) (stop func() error) {
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{box: m}, nil }))
	server.Domain, server.AllowInsecureAuth, server.MaxMessageBytes = "localhost", true, 1<<20
	go func() { _ = server.Serve(listener) }()
	return server.Close
}

// To lists the mail for an address, oldest first.
func (m *Mailbox) To(address string) []Mail {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(m.mails), func(mail Mail) bool { return mail.To != address })
}

type mailSession struct {
	box      *Mailbox
	loggedIn bool
	from, to string
}

func (*mailSession) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *mailSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.loggedIn = user == MailUser && password == MailPassword; !s.loggedIn {
			return errors.New("wrong password")
		}
		return nil
	}), nil
}

func (s *mailSession) Mail(from string, _ *smtp.MailOptions) error {
	if s.from = from; !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	switch s.to = to; {
	case s.box.Down.Load():
		return &smtp.SMTPError{Code: 451, Message: "try " + to + " later"}
	case strings.HasPrefix(to, "nobody"):
		return &smtp.SMTPError{Code: 550, Message: "no mailbox for " + to}
	}
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	message, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	subject, subjectErr := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	text, textErr := io.ReadAll(quotedprintable.NewReader(message.Body))
	s.box.mutex.Lock()
	defer s.box.mutex.Unlock()
	s.box.mails = append(s.box.mails, Mail{ID: message.Header.Get("Message-ID"), From: s.from, To: s.to, Subject: subject, Text: string(text)})
	return errors.Join(subjectErr, textErr)
}

func (*mailSession) Reset()        {}
func (*mailSession) Logout() error { return nil }
