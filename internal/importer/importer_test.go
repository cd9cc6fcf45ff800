package importer

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

// FuzzImport checks that the database would take each order that the reader lets through.
func FuzzImport(f *testing.F) {
	f.Add("order_no,user_id,subject,amount,currency,state,created_at,paid_at,sku\nA1,u1,Pack,19.90,CNY,paid,2026-01-02 03:04:05,1767323045,pack\n")
	f.Add("\ufeff订单\n\n订单号;用户;商品;金额;币种;状态;创建时间\n=\"A1\";u1;\"积分\n包\";19,9;RMB;已关闭;2026年1月2日 3时4分\n合计;;;19,9")
	path := filepath.Join(f.TempDir(), "orders.csv")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = file.Close() }()
		r := reader{Options: Options{Zone: time.UTC, Encoding: "utf-8", Progress: func(float64) {}}, now: time.Now()}
		orders := 0
		err = r.read(file, func(i *transition.Imported) error {
			if orders++; i.Minor <= 0 || i.No == "" || i.CreatedAt.Year() < 2000 || !postgres.Storable(i.No+i.UserID+i.Name+i.SKU+i.Payment.No+i.Payment.TradeNo) {
				t.Errorf("this is let through: %+v", i)
			}
			return nil
		})
		if err == nil && orders == 0 {
			t.Error("nothing was read, and nothing is said to be wrong")
		}
	})
}
