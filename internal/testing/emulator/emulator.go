// Package emulator starts Google's emulators of Firestore and Pub/Sub for tests, on loopback.
package emulator

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cloud.google.com/go/pubsub/v2/pstest"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// Firestore starts an emulator that stops at the end of the test, and returns its address. It skips the test if the
// emulator is not installed.
func Firestore(t testing.TB) string {
	t.Helper()
	jar := findJar("cloud-firestore-emulator/cloud-firestore-emulator.jar")
	if jar == "" {
		t.Skip("no Firestore emulator here; install Java and google-cloud-cli-firestore-emulator")
	}
	return start(t, func(port string) []string {
		return []string{"-Duser.language=en", "-cp", jar, "com.google.cloud.datastore.emulator.firestore.CloudFirestore", "--host", "127.0.0.1", "--port", port}
	})
}

// PubSub starts Google's emulator and returns its address. If that is not installed, it starts InProcessPubSub instead.
func PubSub(t testing.TB) string {
	t.Helper()
	jar := findJar("pubsub-emulator/lib/cloud-pubsub-emulator-*-all.jar")
	if jar == "" {
		t.Log("no Pub/Sub emulator here; pstest stands in")
		return InProcessPubSub(t).Addr
	}
	return start(t, func(port string) []string { return []string{"-jar", jar, "--host=127.0.0.1", "--port=" + port} })
}

// InProcessPubSub returns the client library's own fake, which needs no Java.
func InProcessPubSub(t testing.TB) *pstest.Server {
	server := pstest.NewServerWithAddress("127.0.0.1:0")
	t.Cleanup(func() { assert.Equal(t, "closing pstest", server.Close(), nil) })
	return server
}

// findJar returns the path of a file of the Cloud SDK, or "" if that file or Java is missing. It never runs gcloud,
// which may probe the metadata server.
func findJar(pattern string) string {
	if _, err := exec.LookPath("java"); err != nil {
		return ""
	}
	roots := []string{"/usr/lib/google-cloud-sdk"}
	if gcloud, err := exec.LookPath("gcloud"); err == nil {
		roots = append(roots, filepath.Dir(filepath.Dir(assert.Must(filepath.EvalSymlinks(gcloud)))))
	}
	for _, root := range roots {
		if found := assert.Must(filepath.Glob(filepath.Join(root, "platform", pattern))); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

// start runs Java with the arguments for a free port, and returns its address once it answers.
func start(t testing.TB, arguments func(port string) []string) string {
	t.Helper()
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	assert.Equal(t, "freeing the port", listener.Close(), nil)
	_, port, _ := net.SplitHostPort(address) // a listener's address always has a port
	// The shell kills Java when its standard input is closed, which happens even if the test process is killed.
	const wrapper = `java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData "$@" & read -r _; kill -9 $!; wait`
	command := exec.Command("sh", append([]string{"-c", wrapper, "sh"}, arguments(port)...)...)
	command.Dir = t.TempDir()
	log := assert.Must(os.Create(filepath.Join(command.Dir, "log")))
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	input := assert.Must(command.StdinPipe())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _ = input.Close(), command.Wait() // Java was killed, so its exit status says nothing
		if printed := assert.Must(os.ReadFile(log.Name())); t.Failed() && bytes.Contains(printed, []byte("Exception")) {
			t.Logf("the emulator printed:\n%.4000s", printed)
		}
	})
	proctest.Eventually(t, "the emulator answers", func() bool {
		response, err := http.Get("http://" + address)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return address
}
