package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// The header is looked for in the first rows, and of a CSV file in its first bytes.
	headerRows, headerBytes = 30, 64 << 10
	// maxRecord bounds what a quote that is never closed can swallow.
	maxRecord = 1 << 20
)

// sheet is a file's rows. next gives one with its number, or io.EOF.
type sheet struct {
	next  func() (cells []string, number int, err error)
	close func()
	// workbook is set if numbers and dates come as a spreadsheet stores them.
	workbook, from1904 bool
}

// open gives the rows after the header.
func open(file *os.File, o Options) (sheet, layout, error) {
	info, err := file.Stat()
	if err != nil {
		return sheet{}, layout{}, err
	}
	magic := make([]byte, 4)
	switch _, _ = file.ReadAt(magic, 0); {
	case info.Size() > maxFile:
		return sheet{}, layout{}, fmt.Errorf("the file is over %d GiB; split it", maxFile>>30)
	case string(magic) == "PK\x03\x04":
		return openWorkbook(file, o)
	case string(magic) == "\xd0\xcf\x11\xe0":
		return sheet{}, layout{}, errors.New("this is an old or encrypted Excel file; save it as XLSX with no password, or as CSV")
	}
	return openText(&counted{Reader: file, size: info.Size(), progress: o.Progress}, o)
}

type counted struct {
	io.Reader
	read, size, sinceRecord int64
	progress                func(float64)
}

func (c *counted) Read(p []byte) (int, error) {
	if c.sinceRecord > maxRecord {
		return 0, errors.New("it is over 1 MiB long; a quote may be left open")
	}
	n, err := c.Reader.Read(p)
	c.read, c.sinceRecord = c.read+int64(n), c.sinceRecord+int64(n)
	c.progress(min(1, float64(c.read)/float64(max(1, c.size))))
	return n, err
}

// search looks for the header, and remembers the nearest miss.
type search struct {
	missing []string
	garbled bool
}

// in reads up to a header, and reports whether there was one.
func (s *search) in(rows sheet) (layout, bool, error) {
	for range headerRows {
		cells, _, err := rows.next()
		if _, malformed := errors.AsType[*csv.ParseError](err); err != nil && !malformed {
			break
		}
		l, missing, err := findLayout(cells)
		if missing == nil {
			return l, true, err
		}
		if s.garbled = s.garbled || strings.ContainsRune(strings.Join(cells, ""), '\uFFFD'); s.missing == nil || len(missing) < len(s.missing) {
			s.missing = missing
		}
	}
	return layout{}, false, nil
}

const otherEncoding = "the text is not in the encoding that was given; a file from Chinese Excel needs --encoding gbk, and one in UTF-8 needs none"

func (s *search) failure() error {
	switch {
	case s.missing == nil:
		return errors.New("the file is empty")
	case s.garbled:
		return errors.New("no header was found: " + otherEncoding)
	}
	return fmt.Errorf("the header lacks the columns %s", strings.Join(s.missing, ", "))
}

func openText(file *counted, o Options) (sheet, layout, error) {
	encoding, err := htmlindex.Get(strings.NewReplacer("gbk", "gb18030", "gb2312", "gb18030").Replace(strings.ToLower(o.Encoding))) // It holds both.
	if err != nil {
		return sheet{}, layout{}, fmt.Errorf("%q is not a known encoding; try utf-8, gbk or utf-16le", o.Encoding)
	}
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(encoding.NewDecoder())), headerBytes)
	start, _ := text.Peek(headerBytes)
	rows := func(from io.Reader, separator rune) sheet {
		records := csv.NewReader(from)
		records.Comma, records.FieldsPerRecord, records.ReuseRecord, records.LazyQuotes = separator, -1, true, true
		line := 0
		return sheet{close: func() {}, next: func() ([]string, int, error) {
			cells, err := records.Read()
			if file.sinceRecord = 0; err == nil {
				line, _ = records.FieldPos(0)
			} else if !errors.Is(err, io.EOF) {
				err = fmt.Errorf("the row after row %d cannot be read: %w", line, err)
			}
			for _, cell := range cells {
				if strings.Contains(cell, "\n") && strings.Count(cell, string(separator)) >= len(cells)-1 {
					err = fmt.Errorf("row %d has a quote that runs on into the next rows; a text that starts with a quote must itself be quoted", line)
				}
			}
			return cells, line, err
		}}
	}
	// The separator is the one with which the header is found.
	var s search
	for _, separator := range ",;\t|" {
		if _, found, _ := s.in(rows(bytes.NewReader(start), separator)); found {
			all := rows(text, separator)
			l, _, err := s.in(all)
			return all, l, err
		}
	}
	return sheet{}, layout{}, s.failure()
}

func openWorkbook(file *os.File, o Options) (found sheet, l layout, err error) {
	book, err := excelize.OpenReader(file, excelize.Options{UnzipSizeLimit: maxFile})
	if err != nil {
		return found, l, fmt.Errorf("this is no XLSX workbook that can be read: %w", err)
	}
	var s search
	var chosen string
	properties, err := book.GetWorkbookProps()
	for _, name := range book.GetSheetList() {
		rows, rowsErr := book.Rows(name)
		if err = cmp.Or(err, rowsErr); err != nil {
			break
		}
		number := 0
		candidate := sheet{workbook: true, from1904: properties.Date1904 != nil && *properties.Date1904, next: func() ([]string, int, error) {
			if number++; !rows.Next() {
				return nil, 0, cmp.Or(rows.Error(), io.EOF)
			}
			o.Progress(float64(number) / excelize.TotalRows) // A sheet does not tell its length ahead.
			cells, err := rows.Columns(excelize.Options{RawCellValue: true})
			return cells, number, err
		}, close: func() { _, _ = rows.Close(), book.Close() }}
		switch its, has, headerErr := s.in(candidate); {
		case has && chosen != "":
			err = fmt.Errorf("the sheets %q and %q both hold orders; import them as separate files", chosen, name)
		case has:
			found, l, chosen, err = candidate, its, name, headerErr
		default:
			_ = rows.Close()
		}
	}
	if err == nil && chosen == "" {
		err = s.failure()
	}
	if err != nil {
		_ = book.Close()
	}
	return found, l, err
}
