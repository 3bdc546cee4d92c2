package testreport

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// runner is the program that has written a JUnit report. The format has no field for it, so it is inferred from habits
// such as the default name of the root element. It decides how a test is named and selected, and which cases are not
// tests. It must never be inferred from other cases, because a test needs the same name when it runs alone.
type runner int

const (
	unknownRunner runner = iota
	ctest
	goTool // gotestsum or go-junit-report
	googleTest
	gradle
	jest
	mocha         // the reporter "xunit" that comes with Mocha
	mochaReporter // the package mocha-junit-reporter
	nextest
	nodeTest
	phpUnit
	pytest
	rspec
	surefire
	vitest
)

func runnerOfSuite(isRoot, isList bool, a attributes) runner {
	switch name := a.get("name"); {
	case name == "pytest" || name == "pytest tests":
		return pytest
	case !isRoot:
		return unknownRunner
	case strings.Contains(a.get("noNamespaceSchemaLocation"), "maven"):
		return surefire
	case name == "jest tests":
		return jest
	case name == "vitest tests":
		return vitest
	case name == "Mocha Tests" && isList:
		return mochaReporter
	case name == "Mocha Tests":
		return mocha
	case name == "nextest-run" || a.has("uuid"):
		return nextest
	case name == "AllTests" && isList:
		return googleTest
	case isList:
		return unknownRunner
	// RSpec's formatter appends the number of a parallel process.
	case strings.TrimRight(name, "0123456789") == "rspec":
		return rspec
	case a.has("hostname") && a.has("disabled"):
		return ctest
	case a.has("hostname") && a.has("timestamp"):
		return gradle
	}
	return unknownRunner
}

func runnerOfProperty(known runner, property string) runner {
	switch {
	case known != unknownRunner:
		return known
	case property == "go.version":
		return goTool
	case strings.HasPrefix(property, "surefire.") || property == "maven.home":
		return surefire
	}
	return unknownRunner
}

func runnerOfCase(known runner, t *junitCase, a attributes) runner {
	switch {
	case known != unknownRunner:
		return known
	case a.has("assertions") && (a.has("class") || strings.HasSuffix(t.name, ".phpt")):
		return phpUnit
	case strings.HasSuffix(t.file, ".py") || strings.HasPrefix(t.name, "test") && slices.ContainsFunc(strings.Split(t.class, "."), isPytestModule):
		return pytest
	case t.class == "test":
		return nodeTest
	case strings.Contains(t.class, "/") && goTestName.MatchString(t.name):
		return goTool
	}
	return unknownRunner
}

var (
	goTestName = regexp.MustCompile(`^(Test|Example|Fuzz|Benchmark)[\pL\pN_]*(/\S*)?$`)
	// javaMethod matches a method's name with the parameters and the index that JUnit may append.
	javaMethod = regexp.MustCompile(`^([\pL_$][\pL\pN_$]*)($|[(\[{])`)
	mochaHook  = regexp.MustCompile(`"(before|after) (all|each)" hook`)
)

// identity names a case, which lies in some suites.
func (t *junitCase) identity(suites []*junitSuite) identity {
	id := identity{group: t.class, name: t.name, file: t.file}
	suite := suites[len(suites)-1]
	switch t.runner {
	case pytest:
		return t.pytestIdentity()
	case surefire:
		id.selector = t.javaSelector("#")
	case gradle:
		id.selector = t.javaSelector(".")
	case goTool:
		id.selector, _, _ = strings.Cut(t.name, "/")
	case googleTest:
		id.selector = t.class + "." + t.name
	case phpUnit:
		id.selector = joinName(t.class, t.name)
	case mocha:
		id.selector = strings.TrimSpace(t.class + " " + t.name)
	case mochaReporter:
		// By default the name is the full title and the class is its last part, but an option swaps them.
		if strings.HasSuffix(t.class, t.name) {
			id.name = t.class
		}
		id.group, id.name = "", strings.TrimSpace(id.name)
	case jest:
		return t.jestIdentity(suite)
	case vitest:
		id.selector, id.file = strings.ReplaceAll(t.name, " > ", " "), t.class
	case nodeTest:
		id.group = ""
		for _, s := range suites {
			if !s.isList {
				id.group = joinName(id.group, s.name)
			}
		}
	case unknownRunner:
		if t.class == "" && !suite.isList {
			id.group = suite.name
		}
		// Bazel names a test program that writes no report by its path. The label has a colon for the last slash.
		if folder, target := path.Split(t.name); t.class == "" && t.name == suite.name && t.status == "run" {
			id.selector = "//" + strings.TrimSuffix(folder, "/") + ":" + target
		}
	case ctest, nextest, rspec:
		// These select a test by its name.
	}
	return id
}

// javaSelector returns the class and the method. A display name does not tell the method, so it selects the whole class.
func (t *junitCase) javaSelector(separator string) string {
	if method := javaMethod.FindStringSubmatch(t.name); method != nil && t.class != "" {
		return t.class + separator + method[1]
	}
	return t.class
}

// jestIdentity ignores the suite's name unless it is a file's, because by default it is taken from the file's first test.
func (t *junitCase) jestIdentity(suite *junitSuite) identity {
	id := identity{group: strings.TrimSpace(t.class), name: strings.TrimSpace(t.name), file: t.file}
	if id.file == "" && isScript(suite.name) {
		id.file = suite.name
	}
	switch {
	// By default, both attributes hold the full title.
	case id.group == id.name:
		id.group = portablePath(t.file)
	case isScript(id.group):
		id.file = id.group
	case id.group != "" && !strings.HasPrefix(id.name, id.group+" "):
		id.selector = id.group + " " + id.name
	}
	id.selector = strings.ReplaceAll(cmp.Or(id.selector, id.name), " › ", " ")
	return id
}

func isScript(name string) bool {
	return slices.Contains([]string{".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"}, path.Ext(name)) && !strings.Contains(name, " ")
}

// pytestIdentity works out the node ID. For tests/test_a.py::TestC::test_x, pytest writes the class tests.test_a.TestC.
func (t *junitCase) pytestIdentity() identity {
	if t.class == "" {
		// This is a module that was skipped as a whole.
		file := pythonFile(t.name)
		return identity{name: t.name, selector: file, file: file}
	}
	parts := strings.Split(t.class, ".")
	file := portablePath(t.file)
	// The file attribute says where the function is defined, which for an inherited test is another file.
	module := strings.ReplaceAll(strings.TrimSuffix(file, ".py"), "/", ".")
	moduleParts := strings.Count(module, ".") + 1
	if file == "" || !strings.HasPrefix(t.class+".", module+".") {
		moduleParts = countModuleParts(parts)
		file = pythonFile(strings.Join(parts[:moduleParts], "."))
	}
	group := strings.Join(append([]string{file}, parts[moduleParts:]...), testresult.GroupSeparator)
	selector := joinName(group, t.name)
	// A selector that is shortened would select nothing, and the one without parameters selects all of them.
	if len(selector) > maxNameBytes {
		function, _, _ := strings.Cut(t.name, "[")
		selector = joinName(group, function)
	}
	return identity{group: group, name: t.name, selector: selector, file: file}
}

// countModuleParts says how many parts of a dotted name lead to the module. The others are classes, which start with a capital.
func countModuleParts(parts []string) int {
	count := len(parts)
	for count > 1 && !isPytestModule(parts[count-1]) {
		first, _ := utf8.DecodeRuneInString(strings.TrimLeft(parts[count-1], "_"))
		if !unicode.IsUpper(first) {
			break
		}
		count--
	}
	return count
}

func isPytestModule(name string) bool {
	return strings.HasPrefix(name, "test_") || strings.HasSuffix(name, "_test")
}

func pythonFile(module string) string { return strings.ReplaceAll(module, ".", "/") + ".py" }

// failureOutsideTests recognises a case that is no test, but a runner's way to report a failure that kept tests from
// running. Such a case cannot be run again, and must not be muted. The cause is for a case without a message.
func (t *junitCase) failureOutsideTests(status testresult.Status) (name, cause string, found bool) {
	switch {
	case t.runner == pytest && t.name == "" && t.class == "":
		return "pytest", "The run was interrupted.", true
	// CTest fails for a test that it cannot start, but writes it as skipped.
	case t.runner == ctest && t.status == "notrun" && t.skipReason != "" && !strings.HasPrefix(t.skipReason, "SKIP_"):
		return t.name, t.skipReason, true
	case status != testresult.Failed:
		return "", "", false
	case t.name == "":
		return t.class, "", true
	}
	name = joinName(t.class, t.name)
	if t.failure != nil && t.failure.summary == "collection failure" {
		return name, "", true
	}
	switch t.runner {
	case pytest:
		found = t.class == "pytest" && t.name == "internal" || t.failure != nil && strings.Contains(t.failure.summary, "' crashed while running '")
	case surefire, gradle:
		found = t.name == t.class || strings.HasPrefix(t.class, "Gradle Test Executor") ||
			slices.Contains([]string{"initializationError", "executionError", "classMethod", "failed to execute tests"}, t.name)
	case jest:
		found = strings.Contains(name, "Test suite failed to run") || strings.Contains(name, "Test execution failure")
	case mocha, mochaReporter:
		if t.runner == mochaReporter {
			name = t.name
		}
		found = mochaHook.MatchString(name) || strings.Contains(name, "Uncaught error outside test suite")
	case vitest:
		found = t.name == t.class
	case nodeTest:
		name, found = portablePath(t.name), isScript(t.name)
	case goTool:
		found = t.name == "TestMain" || t.name == "Failure" || strings.HasSuffix(t.name, " failed]")
	default:
	}
	return name, "", found
}
