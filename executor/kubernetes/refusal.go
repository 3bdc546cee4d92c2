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

// A quota's refusals are a 403 like any other. Only their words tell them apart.
var (
	exceeded   = regexp.MustCompile(`^exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)$`)
	limitRange = regexp.MustCompile(`maximum memory usage per (?:Container|Pod) is ([\w.]+), but limit is ([\w.]+)`)
)

// classify turns the error of a create into a types.QuotaError if the pod may fit
// later, and into a types.ErrRejected if it never will. Others are worth a repeat as they are.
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

func overQuota(cause string, stated types.Resources) error {
	refusal := &types.QuotaError{Message: cause}
	lists := exceeded.FindStringSubmatch(cause)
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
			refusal.Requested.MilliCPU = least(refusal.Requested.MilliCPU, amount.MilliValue())
		case kind == "memory" && amount.Sign() > 0:
			refusal.Requested.MemoryBytes = least(refusal.Requested.MemoryBytes, amount.Value())
			free := limited[name].DeepCopy()
			free.Sub(used[name])
			left = min(left, leftForTask(free, amount, stated))
		default:
			refusal.Others = true
		}
		if limit, known := limited[name]; !known || amount.Cmp(limit) <= 0 {
			continue
		} else if kind != "memory" {
			return fmt.Errorf("%w: %s", types.ErrRejected, never)
		} else if most := leftForTask(limit, amount, stated); tooLarge == nil || most < tooLarge.MostMemoryBytes {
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

// leftForTask takes from a limit on memory what the rest of the pod asks for.
func leftForTask(limit, asked resource.Quantity, stated types.Resources) int64 {
	return max(0, limit.Value()-max(0, asked.Value()-stated.MemoryBytes))
}

// least takes zero for none.
func least(known, amount int64) int64 {
	if known == 0 {
		return amount
	}
	return min(known, amount)
}

// amountsOf reads "name=amount,…", and reports whether it could read all.
func amountsOf(list string) (amounts map[string]resource.Quantity, whole bool) {
	amounts, whole = map[string]resource.Quantity{}, true
	for item := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(item, "=")
		amount, valid := document.ParseQuantity(text)
		if whole = whole && valid; valid {
			amounts[name] = amount
		}
	}
	return amounts, whole
}
