package githost

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestParseCommand(t *testing.T) {
	for comment, want := range map[string]string{
		"/land": "land ", " /Land \r\nThanks!": "land ", "/land cancel": "cancel ", "/land  ABCDEF012345": "land abcdef012345",
		"> /land": " ", "/landing": " ", "/land tomorrow": " ", "Do not\n/land": " ", "`/land`": " ", "": " ",
	} {
		action, head, found := ParseCommand(comment)
		assert.Equal(t, comment, string(action)+" "+string(head), want)
		assert.Equal(t, comment+" is a command", found, want != " ")
	}
}

func TestAShortPrefixNamesNoCommit(t *testing.T) {
	for prefix, want := range map[CommitPrefix]bool{"": false, "0123456": false, "0123456789ab": true, "0123456789ac": false} {
		assert.Equal(t, string(prefix), prefix.Matches("0123456789abcdef"), want)
	}
}

func TestDetailsCannotLeaveTheirBlock(t *testing.T) {
	for ticks := range 8 {
		body := Text{Summary: "Failed.", Details: "a\r" + strings.Repeat("`", ticks) + "\n@everyone\n/merge\x00"}.Markdown()
		assert.Equal(t, "fences in "+body, strings.Count(body, "```"), 2)
		assert.Equal(t, "the end of "+body, strings.HasSuffix(body, "@everyone\n/merge\n```"), true)
	}
}

func TestClassify(t *testing.T) {
	for code, want := range map[int]ErrorKind{301: Invalid, 401: Unauthenticated, 403: Denied, 404: NotFound, 408: Temporary, 422: Invalid, 429: RateLimited, 502: Temporary} {
		assert.Equal(t, http.StatusText(code), Classify(&http.Response{StatusCode: code}, errors.New("no")).Kind, want)
	}
	err := Classify(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"999999"}}}, errors.New("no"))
	assert.Equal(t, "the wait", time.Until(RetryAt(err)).Round(time.Hour), MaxLimitWait)
}
