package workerproto

import (
	"errors"
	"fmt"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// CheckoutDescription converts the result of a mirror's Parts to a message.
func CheckoutDescription(parts []repo.Part, failure error) *pb.CheckoutDescription {
	if failure != nil {
		return &pb.CheckoutDescription{Failure: Text(failure.Error()), Permanent: retry.IsPermanent(failure)}
	}
	description := &pb.CheckoutDescription{}
	for _, p := range parts {
		part := &pb.CheckoutPart{
			Path: []byte(p.Path), Url: []byte(p.URL), Commit: string(p.Commit), TrustedCommits: Convert[string](p.Trusted),
			Missing: Text(p.Missing), LfsMissing: Text(p.LFSMissing),
		}
		if !p.LFSFiles.IsEmpty() {
			part.LfsFiles = p.LFSFiles.String()
		}
		description.Parts = append(description.Parts, part)
	}
	return description
}

// CheckoutParts undoes CheckoutDescription.
func CheckoutParts(description *pb.CheckoutDescription) (parts []repo.Part, err error) {
	switch {
	case description.GetPermanent():
		return nil, retry.Permanent(errors.New(description.Failure))
	case len(description.GetParts()) == 0:
		return nil, fmt.Errorf("on the service: %s", description.GetFailure())
	}
	for _, p := range description.Parts {
		part := repo.Part{
			Path: string(p.Path), URL: string(p.Url), Commit: types.CommitID(p.Commit), Trusted: Convert[types.CommitID](p.TrustedCommits),
			Missing: p.Missing, LFSMissing: p.LfsMissing,
		}
		if p.LfsFiles != "" {
			part.LFSFiles, err = types.ParseDigest(p.LfsFiles)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}
