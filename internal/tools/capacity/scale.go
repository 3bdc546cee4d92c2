package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// maxMachines bounds the size of a replayed pool.
const maxMachines = 20_000

// Scale is a change in the number of machines.
type Scale struct {
	// pool is the one pool to change. If it is empty, all are changed.
	pool types.Pool
	// factor multiplies the recorded number, and count replaces it. Exactly one of them is set.
	factor float64
	count  int
}

// ParseScale reads "2x" or "8", either of which may follow "POOL=".
func ParseScale(text string) (s Scale, err error) {
	amount := text
	if at := strings.LastIndex(text, "="); at > 0 {
		s.pool, amount = types.Pool(text[:at]), text[at+1:]
	}
	if factor, isFactor := strings.CutSuffix(amount, "x"); isFactor {
		s.factor, err = strconv.ParseFloat(factor, 64)
	} else {
		s.count, err = strconv.Atoi(amount)
	}
	size := s.factor + float64(s.count)
	// The negated comparison also refuses NaN.
	if err != nil || !(size > 0 && size <= maxMachines) {
		return s, fmt.Errorf("%q is no number of machines, such as 8, 2x, 0.5x or linux=8; the most is %d", text, maxMachines)
	}
	return s, nil
}

// sizes returns the number of machines that each fleet has at this scale.
func (s Scale) sizes(fleets []*fleet) (sizes []int, _ error) {
	var pools []types.Pool
	for _, f := range fleets {
		size := f.size()
		if s.pool == "" || f.has(s.pool) {
			size = cmp.Or(s.count, max(1, int(math.Round(s.factor*float64(size)))))
		}
		if size > maxMachines {
			return nil, fmt.Errorf("the pool %s would have %d machines; the most is %d", f.pools[0], size, maxMachines)
		}
		sizes = append(sizes, size)
		pools = append(pools, f.pools...)
	}
	if s.pool != "" && !slices.Contains(pools, s.pool) {
		return nil, fmt.Errorf("no recorded task ran in the pool %q; there are %q", s.pool, pools)
	}
	return sizes, nil
}
