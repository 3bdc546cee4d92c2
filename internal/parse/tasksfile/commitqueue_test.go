package tasksfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnUnreadableLocationWarnsAndMatchesEveryPath(t *testing.T) {
	result, err := Parse("t.yaml", []byte("tasks: {a: {command: x}}\ncommit_queue: {a: {location_regexes: ['(']}}"), "p")
	if err != nil {
		t.Fatal(err)
	}
	if warnings := fmt.Sprint(result.Warnings); !strings.Contains(warnings, `t.yaml:2`) || !strings.Contains(warnings, "the job runs for every change") {
		t.Errorf("the warnings are %s", warnings)
	}
	if locations := result.File.Job("a").InQueue.Locations; len(locations) != 1 || !locations[0].MatchString("any/path") {
		t.Errorf("the locations are %v", locations)
	}
}
