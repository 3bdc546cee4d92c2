package document

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	largestQuantity = 1e15
	leastMemory     = 1 << 20
)

// ParseQuantity reads an amount as Kubernetes writes it, and reports whether it is one from 0 to 10^15.
func ParseQuantity(text string) (resource.Quantity, bool) {
	// A long exponent would have the library compute a number of that many digits.
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(text) > 32 || len(exponent) > 3 {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	if err != nil || q.Sign() < 0 || q.AsApproximateFloat64() > largestQuantity {
		return resource.Quantity{}, false
	}
	return q, true
}

func (r *Reader) quantity(n *Node, what, examples string) *resource.Quantity {
	q, _ := ParseQuantity(n.Text)
	if q.Sign() == 0 {
		r.Errorf(n.Line, "%s must be above zero, and written like %s", what, examples)
	}
	return &q
}

// MilliCPU reads a number of cores.
func (r *Reader) MilliCPU(n *Node, what string) int64 {
	return r.quantity(n, what, "2, 0.5 or 500m").MilliValue()
}

// Memory reads a number of bytes.
func (r *Reader) Memory(n *Node, what string) int64 {
	bytes := r.quantity(n, what, "512Mi, 2Gi or 2G").Value()
	if bytes > 0 && bytes < leastMemory {
		r.Errorf(n.Line, "%s: %s is less than 1Mi; give a unit, such as 512Mi or 2Gi", what, n.Text)
	}
	return bytes
}

var imagePattern = regexp.MustCompile(`^[A-Za-z0-9\[][\w.:/@\]+-]{0,511}$`)

// Image reads the name of a container image.
func (r *Reader) Image(n *Node) string {
	if text := r.Text(n, "an image"); n.Kind == Scalar && !imagePattern.MatchString(text) {
		r.Errorf(n.Line, `%q is not the name of an image, such as "golang:1.26"`, text)
	}
	return n.Text
}
