package google

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

type slowTokens struct{ fetches atomic.Int32 }

func (s *slowTokens) Token() (*oauth2.Token, error) {
	s.fetches.Add(1)
	time.Sleep(tokenTimeout)
	return &oauth2.Token{AccessToken: "token"}, nil
}

func TestCallsShareASlowFetchAndKeepTheirDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens, began := &slowTokens{}, time.Now()
		credentials := PerCall(tokens)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() {
				_, err := credentials.GetRequestMetadata(ctx)
				assert.Equal(t, "an error, on time", err != nil && time.Since(began) == time.Second, true)
			})
		}
		calls.Wait()
		assert.Equal(t, "a patient call", assert.Must(credentials.GetRequestMetadata(t.Context())), map[string]string{"authorization": "Bearer token"})
		assert.Equal(t, "fetches", tokens.fetches.Load(), 1)
	})
}
