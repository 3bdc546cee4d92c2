package intake

import (
	"errors"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

func TestFindNumbers(t *testing.T) {
	for _, row := range []struct {
		log     string
		value   float64
		warning string
	}{
		{log: "start\nsize 12.5\nsize 99\n", value: 12.5},
		{log: "size -3e2\r\n", value: -300},
		{log: "size 0"},
		{log: strings.Repeat("x", maxLineBytes-6) + "size 1234\nsize 7", value: 7},
		{log: strings.Repeat("x", maxLineBytes) + "size 1234\nsize 7", value: 7},
		{log: "", warning: "no line of the output matches `size (\\S+)$`"},
		{log: "size 1,234", warning: `is "1,234", which is not a number`},
		{log: "size NaN", warning: "not a number"},
		{log: "size 1e999", warning: "not a number"},
	} {
		m := &types.Measurement{From: `size (\S+)$`}
		err := findNumbers(strings.NewReader(row.log), []*types.Measurement{m})
		if err != nil || m.Value != row.value || m.Known != (row.warning == "") || !strings.Contains(m.Warning, row.warning) {
			t.Errorf("%.40q gave %+v and %v", row.log, m, err)
		}
	}
}

func TestANumberThatTheCutOfALogDividesIsNotRead(t *testing.T) {
	m := &types.Measurement{From: `size (\d+)`}
	err := findNumbers(&untilCut{reader: strings.NewReader("size 12" + process.LogGapNotice + "34\n")}, []*types.Measurement{m})
	if m.Known || !errors.Is(err, errLogCut) {
		t.Errorf("got %+v and %v", m, err)
	}
}
