package format

import (
	"strings"

	"github.com/scheduler/scheduler/types"
)

// ServiceLogPath returns the path that a service's log has among an attempt's outputs.
func ServiceLogPath(service string) string { return types.ServiceLogsFolder + "/" + service + ".log" }

// ServiceOfLog returns the service whose log an output is, or "" if the output is something else.
func ServiceOfLog(output string) string {
	file, inFolder := strings.CutPrefix(output, types.ServiceLogsFolder+"/")
	service, isLog := strings.CutSuffix(file, ".log")
	if !inFolder || !isLog || strings.Contains(service, "/") {
		return ""
	}
	return service
}
