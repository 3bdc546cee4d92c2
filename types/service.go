package types

// ServiceLogsFolder is the folder of an attempt's outputs in which an executor returns what each of
// [TaskRequest.Services] has printed, as the file NAME.log.
const ServiceLogsFolder = ".scheduler-services"

// ServiceName is a key of a task's "services". It is also the host name by which the task reaches the service.
type ServiceName string

// Service is a container, such as a database, that runs beside one attempt and ends with it.
type Service struct {
	Name  ServiceName `json:"name"`
	Image string      `json:"image"`
	// Command, if set, replaces the image's own command. It is passed to the image's entry point, if that has one.
	Command     []string          `json:"command,omitempty"`
	Environment map[string]string `json:"environment,omitempty"`
	// Ready is a program and its arguments. It is run in the service's container until it succeeds, and only then does
	// the task's command start. If it is empty, the service is ready once it has started.
	Ready []string `json:"ready,omitempty"`
}
