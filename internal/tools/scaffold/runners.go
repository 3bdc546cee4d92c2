package scaffold

import (
	"fmt"
	"strings"
)

// This file has the tasks for the test runners whose reports the scheduler can read. Where a build tool would stop at a
// failed test and leave its other checks out, those get a task of their own, so that a muted test cannot hide them.

// testTask returns the task "test", with its reports and the command that runs some of its tests.
func testTask(command, reports, rerun string) string {
	return task("test", command) + fmt.Sprintf("    reports: [%s]\n    rerun: %s\n", reports, rerun)
}

func goTasks() string {
	return testTask("go test -json ./...", "stdout", "go test -json -run <(TESTS_REGEX) ./...") + task("vet", "go vet ./...")
}

func pytestTask() string {
	const command = "python3 -m pytest --junitxml=report.xml"
	return testTask(command, "report.xml", command+" <(TESTS)")
}

// cargoTask uses cargo-nextest if the project has set it up to write a report, which "cargo test" cannot.
func cargoTask(nextestConfig string) string {
	const cache = "    caches: [{name: cargo, env: CARGO_TARGET_DIR}]\n"
	for _, profile := range []string{"ci", "default"} {
		if strings.Contains(nextestConfig, "[profile."+profile+".junit]") {
			command := "cargo nextest run --profile " + profile + " --no-fail-fast"
			return testTask(command, `"target/nextest/`+profile+`/*.xml"`, command+" -- --exact <(TESTS)") + cache +
				task("test-docs", "cargo test --doc") + cache
		}
	}
	return task("test", "cargo test") + cache
}

func mavenTasks(maven, pom string) string {
	maven += " --batch-mode"
	// The integration tests run only in the phase "verify", and with them the unit tests once more.
	verify := maven + " verify -DskipTests"
	if strings.Contains(pom, "failsafe") {
		verify = maven + " verify"
	}
	return testTask(maven+" --fail-at-end test", `"**/target/surefire-reports/TEST-*.xml"`,
		maven+` --fail-at-end test -Dsurefire.failIfNoSpecifiedTests=false -Dtest="$(printf '%s,' <(TESTS))"`) + task("verify", verify)
}

func gradleTasks(gradle string) string {
	return testTask(gradle+" --no-daemon --continue test", `"**/build/test-results/test/*.xml"`,
		"["+gradle+`, --no-daemon, --continue, test, "--tests=<(TESTS)"]`) + task("verify", gradle+" --no-daemon check --exclude-task test")
}

func ctestTask() string {
	const command = "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure --output-junit report.xml"
	return testTask(command, "build/report.xml", command+" -R <(TESTS_REGEX)")
}

// nodeTestTask returns the task for a test script that only starts Jest or Vitest, and "" for any other script.
// run is the command that installs the packages and starts the script, to which arguments can be added.
func nodeTestTask(run, script string, hasJestJUnit bool) string {
	runner, _, _ := strings.Cut(script, " ")
	switch {
	case strings.ContainsAny(script, "&|;"):
		return ""
	case runner == "vitest":
		run += " --reporter=default --reporter=junit --outputFile=junit.xml"
		return testTask(run, "junit.xml", run+" -t <(TESTS_REGEX)")
	case runner == "jest" && hasJestJUnit:
		run += " --reporters=default --reporters=jest-junit"
		return testTask(run, "junit.xml", run+" -t <(TESTS_REGEX)") + "    environment: {JEST_JUNIT_REPORT_TEST_SUITE_ERRORS: \"true\"}\n"
	}
	return ""
}
