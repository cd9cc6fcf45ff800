package staff

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"time"

	"paydesk/internal/export"
)

// exports are links to this list's rows in each format.
func (v *visit) exports(path string) (links []Link) {
	query := v.filters()
	for _, format := range []export.Format{export.CSV, export.XLSX, export.JSONL} {
		query.Set("format", string(format))
		links = append(links, Link{Path: path + "?" + query.Encode(), Label: string(format)})
	}
	return links
}

func (v *visit) export(name string, write func(export.Format, io.Writer) error) error {
	format := export.Format(cmp.Or(v.r.URL.Query().Get("format"), string(export.CSV)))
	for _, end := range []string{"from", "to"} {
		if day, err := time.Parse(time.DateOnly, v.r.URL.Query().Get(end)); err == nil {
			name += "-" + end + day.Format("20060102")
		}
	}
	return v.download(name, string(format), export.MediaTypes[format], func(out io.Writer) error { return write(format, out) })
}

func (v *visit) download(name, extension, mediaType string, write func(io.Writer) error) error {
	// A workbook sends nothing until it is whole.
	if err := http.NewResponseController(v.w).SetWriteDeadline(time.Time{}); err != nil {
		return err
	}
	file := &attachment{w: v.w, mediaType: mediaType, name: "paydesk-" + name + "-" + v.L.Now.In(v.L.Zone).Format("20060102-150405") + "." + extension}
	err := write(file)
	if err != nil && file.begun {
		// Breaking the connection is the only way left to tell the browser that the file is not whole.
		slog.ErrorContext(v.ctx(), "export broke off", "error", err)
		panic(http.ErrAbortHandler)
	}
	if err == nil {
		_, err = file.Write(nil) // An empty file needs its headers too.
	}
	return err
}

// attachment sends its headers with the first bytes, so that an earlier error can still be a page.
type attachment struct {
	w               http.ResponseWriter
	name, mediaType string
	begun           bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.w.Header().Set("Content-Type", a.mediaType)
		a.w.Header().Set("Content-Disposition", `attachment; filename="`+a.name+`"`)
		a.begun = true
	}
	// A long file may take its time, as long as it keeps moving.
	if err := http.NewResponseController(a.w).SetWriteDeadline(time.Now().Add(10 * time.Minute)); err != nil {
		return 0, err
	}
	return a.w.Write(p)
}
