package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/xuri/excelize/v2"

	"paydesk/internal/money"
)

// plain takes off what exporters put round a value to keep it text. In an optional cell, their words for nothing are nothing.
func plain(cell string, optional bool) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if inner, formula := strings.CutPrefix(cell, `="`); formula {
		cell = strings.TrimSuffix(inner, `"`)
	} else if cell != "" && (cell[0] == '\'' || cell[0] == '`') {
		cell = cell[1:]
	}
	if optional && len(cell) <= len("0000-00-00 00:00:00") && nothing[strings.ToLower(cell)] {
		return ""
	}
	return cell
}

var nothing = map[string]bool{"null": true, `\n`: true, "none": true, "nan": true, "nat": true, "n/a": true, "na": true, "-": true, "--": true, "0000-00-00 00:00:00": true}

// Two decimals after a comma cannot be thousands.
var decimalComma = regexp.MustCompile(`^(\d+),(\d\d?)$`)

const (
	// keptDigits is how many a spreadsheet keeps of a number.
	keptDigits = 15
	rounded    = "a spreadsheet has rounded it; export the column again, as text"
)

var scientific = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$|^\d[.,]\d+[eE]\d+$`)

// rounding watches a column's long numbers. One that ends in a few zeros may be chance, but not most of them.
type rounding struct{ long, zeroed, zeros, firstRow int }

func (r rounding) likely() bool { return 2*r.zeroed > r.long && r.zeros >= 3 }

func (r *row) identifier(c column) string {
	id := r.cells[c]
	if len(id) > 1 && id[0] <= '9' && strings.ContainsAny(id, "eE") && scientific.MatchString(id) {
		r.check(c, errors.New(rounded))
	}
	if whole, float := strings.CutSuffix(id, ".0"); float && digitsOnly(whole) {
		r.check(c, errors.New("it was written as a decimal number; export the column again, as text"))
	}
	if len(id) <= keptDigits || !digitsOnly(id) {
		return id
	}
	seen, lost := &r.rounding[c], id[keptDigits:]
	switch seen.long++; {
	case strings.Trim(lost, "0") != "":
	case len(lost) >= 7:
		r.check(c, errors.New("it ends in zeros after 15 digits, so "+rounded))
	default:
		if seen.zeroed, seen.zeros = seen.zeroed+1, seen.zeros+len(lost); seen.firstRow == 0 {
			seen.firstRow = r.number
		}
	}
	return id
}

func digitsOnly(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

var (
	yearFirst = regexp.MustCompile(`^(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?) ?日?(?:[T ]*(\d\d?)[:时](\d\d?)分?(?::?(\d\d?)秒?([.,]\d+)?)?)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$`)
	compact   = regexp.MustCompile(`^(20\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)()(Z)?)?$`)
	yearLast  = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d\d`)
)

// time reads a time that starts with its year, a Unix time, or a workbook's date. Nothing gives the zero time.
func (r *row) time(c column) time.Time {
	text := r.cells[c]
	t, err := time.ParseInLocation(time.DateTime, text, r.Zone)
	if err != nil && text != "" && text != "0" {
		t, err = r.parseTime(money.Plain(text))
		r.check(c, err)
	}
	switch {
	case err != nil || t.Year() <= 1970: // Databases write such years for no time at all.
		return time.Time{}
	case t.Year() < 2000 || t.Year() > 2200:
		r.check(c, errors.New("it is not a time in this century"))
	}
	return t
}

func (r *row) parseTime(text string) (time.Time, error) {
	parts := yearFirst.FindStringSubmatch(text)
	if parts == nil {
		parts = compact.FindStringSubmatch(text)
	}
	number, numberErr := strconv.ParseFloat(text, 64)
	switch {
	case parts != nil:
		return r.assemble(parts)
	case numberErr == nil && r.sheet.workbook && number > 0 && number < 1e6:
		t, err := excelize.ExcelDateToTime(number, r.sheet.from1904)
		t = t.Round(time.Second)
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, r.Zone), err
	case digitsOnly(text) && len(text) == 10:
		return time.Unix(int64(number), 0), nil
	case digitsOnly(text) && len(text) == 13:
		return time.UnixMilli(int64(number)), nil
	case yearLast.MatchString(text):
		return time.Time{}, errors.New("the day and the month could be either way round; write the year first, as 2027-03-31 14:30:00")
	}
	return time.Time{}, errors.New("it is not a time such as 2027-03-31 14:30:00")
}

// assemble has the standard library judge the parts: year, month, day, hour, minute, second, fraction and zone.
func (r *row) assemble(parts []string) (time.Time, error) {
	text, layout := fmt.Sprintf("%s-%02s-%02s %02s:%02s:%02s%s", parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]), time.DateTime
	switch offset := strings.ReplaceAll(parts[8], ":", ""); {
	case offset == "":
	case offset[0] != '+' && offset[0] != '-':
		text, layout = text+"+0000", layout+"-0700"
	default:
		text, layout = text+(offset + "00")[:5], layout+"-0700"
	}
	t, err := time.ParseInLocation(layout, text, r.Zone)
	if err != nil {
		return t, errors.New("there is no such day or time")
	}
	return t, nil
}
