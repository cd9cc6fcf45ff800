package alipay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

var _ provider.BillFetcher = (*Client)(nil)

var downloads = outbound.NewClient(5 * time.Minute)

// NewestBill implements provider.BillFetcher. Yesterday's is usually ready by 09:00.
func (*Client) NewestBill(now time.Time) string {
	return now.In(beijing).Add(-24*time.Hour - 9*time.Hour - 30*time.Minute).Format(time.DateOnly)
}

// BillDay implements provider.BillFetcher.
func (*Client) BillDay(day string) (since, until time.Time) {
	since, _ = time.ParseInLocation(time.DateOnly, day, beijing)
	return since, since.AddDate(0, 0, 1)
}

// FetchBill implements provider.BillFetcher. The download's address is a credential, so no error quotes it.
func (c *Client) FetchBill(ctx context.Context, day string, to io.Writer) error {
	address, err := c.billAddress(ctx, day)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return errors.New(outbound.Describe(err))
	}
	reply, err := downloads.Do(request)
	if err != nil {
		return errors.New(outbound.Describe(err))
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the download answered HTTP %d", reply.StatusCode)
	}
	_, err = io.Copy(to, io.LimitReader(reply.Body, provider.MaxBill+1))
	return err
}

func (c *Client) billAddress(ctx context.Context, day string) (*url.URL, error) {
	const method = "alipay.data.dataservice.bill.downloadurl.query"
	body, err := c.post(ctx, method, map[string]string{"bill_type": "trade", "bill_date": day})
	if err != nil {
		return nil, errors.New(outbound.Describe(err))
	}
	result, err := c.readReply(method, body)
	reply := textFields(result)
	code := cmp.Or(reply.Get("sub_code"), reply.Get("code"))
	switch lower := strings.ToLower(code); {
	case err != nil:
		return nil, fmt.Errorf("the reply %s is not trusted: %w", provider.Clean(code), err)
	case strings.HasSuffix(lower, "bill_not_exist") || strings.HasSuffix(lower, "no_bill_data"):
		return nil, provider.ErrNoBill
	case reply.Get("code") != accepted:
		return nil, errors.New(provider.Clean(code + " " + reply.Get("sub_msg")))
	}
	address, ok := config.WebURL(reply.Get("bill_download_url"))
	if gateway, _ := url.Parse(c.gateway); !ok || (address.Host != gateway.Host && !strings.HasSuffix(address.Host, ".alipay.com") && !strings.HasSuffix(address.Host, ".alipaydev.com")) {
		return nil, errors.New("the download is not at Alipay or at the gateway")
	}
	return address, nil
}
