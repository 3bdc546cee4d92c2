package kubernetes

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// The API server refuses a pod for a quota or a LimitRange with a plain 403. Only the message
// tells these refusals from others, and gives the amounts.
var (
	exceededQuota = regexp.MustCompile(`^exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)$`)
	limitRange    = regexp.MustCompile(`maximum memory usage per (?:Container|Pod) is ([\w.]+), but limit is ([\w.]+)`)
)

// classify turns the error of a create into a types.QuotaError if the pod may fit
// later, and into a types.ErrRejected if it never will. It returns other errors as they are,
// since a repeat may succeed.
func classify(err error, stated types.Resources) error {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err
	}
	_, cause, _ := strings.Cut(status.Status().Message, " is forbidden: ")
	switch code := status.Status().Code; {
	case code == http.StatusForbidden && strings.HasPrefix(cause, "exceeded quota"):
		return overQuota(cause, stated)
	case code == http.StatusForbidden && strings.HasPrefix(cause, "status unknown for quota"):
		return &types.QuotaError{Message: cause, Others: true}
	case code == http.StatusForbidden && limitRange.MatchString(cause):
		amounts := limitRange.FindStringSubmatch(cause)
		most, _ := document.ParseQuantity(amounts[1])
		asked, _ := document.ParseQuantity(amounts[2])
		return &types.TooLargeError{Message: cause, MostMemoryBytes: leftForTask(most, asked, stated)}
	case code == http.StatusBadRequest, code == http.StatusForbidden, code == http.StatusNotFound, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w: %w", types.ErrRejected, err)
	}
	return err
}

// overQuota reads the amounts in an "exceeded quota" message. A task that asks for more than the whole
// quota is rejected. Any other gets a types.QuotaError.
func overQuota(cause string, stated types.Resources) error {
	refusal := &types.QuotaError{Message: cause}
	lists := exceededQuota.FindStringSubmatch(cause)
	if lists == nil {
		refusal.Others = true
		return refusal
	}
	requested, whole := amountsOf(lists[1])
	used, _ := amountsOf(lists[2])
	limited, _ := amountsOf(lists[3])
	refusal.Others = !whole
	var tooLarge *types.TooLargeError
	left := stated.MemoryBytes
	never := cause + "; the task asks for more than the whole quota"
	for name, amount := range requested {
		kind := strings.TrimPrefix(strings.TrimPrefix(name, "requests."), "limits.")
		switch {
		case kind == "cpu" && amount.Sign() > 0:
			refusal.Requested.MilliCPU = minStated(refusal.Requested.MilliCPU, amount.MilliValue())
		case kind == "memory" && amount.Sign() > 0:
			refusal.Requested.MemoryBytes = minStated(refusal.Requested.MemoryBytes, amount.Value())
			free := limited[name].DeepCopy()
			free.Sub(used[name])
			left = min(left, leftForTask(free, amount, stated))
		default:
			refusal.Others = true
		}
		limit, known := limited[name]
		if !known || amount.Cmp(limit) <= 0 {
			continue
		}
		if kind != "memory" {
			return fmt.Errorf("%w: %s", types.ErrRejected, never)
		}
		if most := leftForTask(limit, amount, stated); tooLarge == nil || most < tooLarge.MostMemoryBytes {
			tooLarge = &types.TooLargeError{Message: never, MostMemoryBytes: most}
		}
	}
	if tooLarge != nil {
		return tooLarge
	}
	if !refusal.Others && refusal.Requested.MilliCPU == 0 {
		refusal.LeftMemoryBytes = left
	}
	return refusal
}

// leftForTask returns how much of a memory limit the task's container could have, after subtracting the
// memory that the rest of the pod asks for.
func leftForTask(limit, asked resource.Quantity, stated types.Resources) int64 {
	return max(0, limit.Value()-max(0, asked.Value()-stated.MemoryBytes))
}

// minStated returns the smaller of two amounts, where a known amount of zero means that there is none yet.
func minStated(known, amount int64) int64 {
	if known == 0 {
		return amount
	}
	return min(known, amount)
}

// amountsOf reads a list of "name=amount" separated by commas, and reports whether it could read all of
// them.
func amountsOf(list string) (amounts map[string]resource.Quantity, whole bool) {
	amounts, whole = map[string]resource.Quantity{}, true
	for item := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(item, "=")
		amount, valid := document.ParseQuantity(text)
		whole = whole && valid
		if valid {
			amounts[name] = amount
		}
	}
	return amounts, whole
}
