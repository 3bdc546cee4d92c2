package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/types"
)

// recorded are refusals of a Kubernetes 1.34 API server.
func recorded() (all []struct {
	Case string
	metav1.Status
}) {
	if err := json.Unmarshal(assert.Must(os.ReadFile("testdata/quota-errors.json")), &all); err != nil {
		panic(err)
	}
	return all
}

func classOf(status metav1.Status) string {
	err := classify(&apierrors.StatusError{ErrStatus: status}, types.Resources{MemoryBytes: 16 << 30})
	if refusal, is := errors.AsType[*types.QuotaError](err); is {
		return fmt.Sprint("full ", refusal.Requested.MilliCPU, refusal.Requested.MemoryBytes, refusal.Others)
	}
	if large, is := errors.AsType[*types.TooLargeError](err); is {
		return fmt.Sprint("at most ", large.MostMemoryBytes)
	}
	if errors.Is(err, types.ErrRejected) {
		return "never"
	}
	return "other"
}

func TestARefusalSaysHowMuchMemoryIsLeftForTheTask(t *testing.T) {
	for amounts, want := range map[string]int64{
		"requested: limits.memory=8Gi, used: limits.memory=1Gi, limited: limits.memory=8Gi": 7 << 30,
		"requested: memory=9Gi, used: memory=3Gi, limited: memory=10Gi":                     6 << 30,
		"requested: memory=8Gi, used: memory=9Gi, limited: memory=8Gi":                      0,
		"requested: cpu=1,memory=8Gi, used: cpu=1,memory=1Gi, limited: cpu=1,memory=8Gi":    0,
	} {
		refusal, _ := errors.AsType[*types.QuotaError](overQuota("exceeded quota: q, "+amounts, types.Resources{MemoryBytes: 8 << 30}))
		assert.Equal(t, amounts, refusal.LeftMemoryBytes, want)
	}
}

func TestEveryRecordedRefusalIsClassed(t *testing.T) {
	got := map[string]string{}
	for _, r := range recorded() {
		got[r.Case] = classOf(r.Status)
	}
	assert.Equal(t, "classes", got, map[string]string{
		"limits cpu+memory":                    "full 3000 3221225472 false",
		"limits: only memory exceeded":         "full 0 3221225472 false",
		"requests cpu+memory":                  "full 2000 2147483648 false",
		"requests and limits together":         "full 2000 2147483648 false",
		"bare cpu/memory names":                "full 1000 1073741824 false",
		"milli cpu":                            "full 600 0 false",
		"decimal quantities":                   "full 1500 1610612736 false",
		"SI memory":                            "full 0 1500000000 false",
		"mixed units":                          "full 0 1073741824 false",
		"exponent memory":                      "full 0 1500000000 false",
		"plain bytes memory":                   "full 0 1234567891 false",
		"fractional bytes (milli memory)":      "full 0 1181116007 false",
		"1000 cpu suffix k":                    "full 1000000 0 false",
		"never fits: request above hard limit": "never",
		"extended resource gpu":                "full 0 0 true",
		"extended resource gpu, zero quota":    "never",
		"hugepages":                            "full 0 0 true",
		"pods count":                           "full 0 0 true",
		"count/pods":                           "full 0 0 true",
		"ephemeral-storage":                    "full 0 0 true",
		"must specify limits":                  "never",
		"must specify requests and limits":     "never",
		"quota lowered below usage":            "full 1000 0 false",
		"not quota: duplicate name":            "other",
		"status unknown for quota":             "full 0 0 true",
		"count/jobs.batch":                     "full 0 0 true",
		"not quota: LimitRange maximum":        "never",

		"two quotas both exceeded (only one is reported)":             "never",
		"duplicate name while quota is full (403, not AlreadyExists)": "full 3000 0 false",
		"conflict on quota update during concurrent pod creation":     "other",
	})
}

func forbidden(cause string) metav1.Status {
	return metav1.Status{Code: 403, Message: `pods "p" is forbidden: ` + cause}
}

func TestPitfallOddRefusals(t *testing.T) {
	for cause, want := range map[string]string{
		"exceeded quota: q, requested: limits.memory=16Gi, used: limits.memory=0, limited: limits.memory=8Gi":        "at most 8589934592",
		"exceeded quota: q, requested: limits.memory=17Gi, used: limits.memory=0, limited: limits.memory=8Gi":        "at most 7516192768",
		"maximum memory usage per Container is 2Gi, but limit is 16Gi":                                               "at most 2147483648",
		"exceeded quota: q, requested: limits.memory=2G,requests.memory=1Gi, used: x, limited: limits.memory=2000Mi": "full 0 1073741824 false",
		"exceeded quota: q, requested: cpu=1,pods=1, used: x, limited: cpu=2,pods=1":                                 "full 1000 0 true",
		"exceeded quota: q, requested: cpu=lots, used: x, limited: cpu=2":                                            "full 0 0 true",
		"exceeded quota: q, requested: cpu=1e999999999, used: x, limited: cpu=2":                                     "full 0 0 true",
		"exceeded quota in words that a later version has":                                                           "full 0 0 true",
	} {
		assert.Equal(t, cause, classOf(forbidden(cause)), want)
	}
}

func FuzzClassify(f *testing.F) {
	fuzz := fuzztest.New(f)
	for _, r := range recorded() {
		fuzz.Add(r.Message)
	}
	fuzz.Fuzz(func(t *testing.T, message string) {
		err := classify(&apierrors.StatusError{ErrStatus: metav1.Status{Code: 403, Message: message}}, types.Resources{MemoryBytes: 1 << 30})
		refusal, isFull := errors.AsType[*types.QuotaError](err)
		if isFull == errors.Is(err, types.ErrRejected) {
			t.Fatalf("a 403 is a full quota or a rejection, and %v is not just one", err)
		}
		if isFull && (refusal.Requested.MilliCPU < 0 || refusal.Requested.MemoryBytes < 0 || refusal.Requested == types.Resources{} && !refusal.Others) {
			t.Fatalf("%+v blocks nothing", refusal)
		}
	})
}
