package service

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestALogIsShownAsATerminalShowsIt(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, files{"n": "0"})
	b := s.start().newBrowser()
	b.open("/")
	b.eval("import('/static/ansi.js').then(module => window.Terminal = module.Terminal)")
	s.eventually("the script is loaded", func() bool { return b.eval("typeof Terminal") == "function" })
	const show = `((text, size) => {
		const terminal = new Terminal();
		let shown = "", final, screen;
		for (let i = 0; i < text.length; i += size) {
			[final, screen] = terminal.write(text.slice(i, i + size));
			shown += final.textContent;
		}
		return shown + screen.textContent;
	})(%s, %d)`
	for log, want := range map[string]string{
		"10%\x1b[2K\x1b[1G90%\x1b[2K\x1b[Gok\n":   "ok\n",
		"\x1b[31merror\r\x1b[0m\n":                "error\n",
		"unpack 99%\r\x1b[Kdone\r\n":              "done\n",
		"10% of all\r99":                          "99% of all",
		"wait |\b/\b-\bok\x1b[3Cx\x1b[2Dy":        "wait ok  yx",
		"a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[1Bend": "a 2\nb 1\nend",
		"kept\none\ntwo\n\x1b[2F\x1b[Jnew":        "kept\nnew",
		"abc\x1b[2D\x1b[1K":                       "  c",
		"kept\n\x1b[2J\x1b[H\x1b[?25l\x1b]0;t\ax": "kept\nx",
		"\x1b[999999999Cx":                        strings.Repeat(" ", 256) + "x",
		strings.Repeat("a\n", 60) + "\x1b[99Ab":   strings.Repeat("a\n", 11) + "b\n" + strings.Repeat("a\n", 48),
	} {
		for _, size := range []int{1, len(log)} {
			got := b.eval(fmt.Sprintf(show, assert.Must(json.Marshal(log)), size))
			assert.Equal(t, fmt.Sprintf("%q in pieces of %d", log, size), got, want)
		}
	}
}
