package changepoint

// maxMemoSplits bounds a Memo to about two megabytes.
const maxMemoSplits = 1 << 14

// Memo remembers how likely some results on the two sides of a change are. That is most of the cost of Weigh, and a service
// meets the same counts again and again. It changes no answer. The zero value is ready for use, by one goroutine at a time.
type Memo struct {
	splits map[memoKey]split
}

type memoKey struct {
	rates         *Rates
	before, after Counts
}

// weighChange is that of the rates. The Memo may be nil.
func (m *Memo) weighChange(rates *Rates, before, after Counts) split {
	if m == nil {
		return rates.weighChange(before, after)
	}
	key := memoKey{rates, before, after}
	s, known := m.splits[key]
	if known {
		return s
	}
	if m.splits == nil || len(m.splits) == maxMemoSplits {
		m.splits = map[memoKey]split{}
	}
	s = rates.weighChange(before, after)
	m.splits[key] = s
	return s
}
