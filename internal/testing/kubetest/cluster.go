// Package kubetest gives tests a real Kubernetes control plane on loopback. The tests of a package share one Cluster,
// and each works in its own Namespace. There is no kubelet: Namespace.RunNode stands in for one.
package kubetest

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// Cluster is etcd, an API server and a controller manager.
type Cluster struct {
	// Kubeconfig is the path of a file with an administrator's credentials.
	Kubeconfig string
	// Config has the same credentials.
	Config *rest.Config
	rest   *rest.RESTClient

	dir     string
	stop    context.CancelFunc
	running sync.WaitGroup
}

var (
	shared      *Cluster
	startShared = sync.OnceValue(func() error {
		shared = &Cluster{dir: assert.Must(os.MkdirTemp("", "cluster"))}
		return shared.start()
	})
)

// Shared returns the one cluster of the test process, which it starts at the first call. It skips the test if
// Kubernetes is not installed. TestMain must call Stop.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("no Kubernetes here: %s is not in PATH", name)
		}
	}
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return shared
}

// Stop ends the cluster, if there is one.
func Stop() {
	if shared != nil {
		shared.stop()
		shared.running.Wait()
		_ = os.RemoveAll(shared.dir) // a leftover temporary folder does no harm
	}
}

func freePort() int {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// run starts a program in the background. It runs under the workers' supervisor, which ends it even if the test process
// is killed.
func (c *Cluster) run(ctx context.Context, line string) {
	argv := strings.Fields(line)
	c.running.Go(func() {
		supervisor := process.NewSupervisor(c.path(argv[0]))
		defer supervisor.Close()
		_, _ = supervisor.Run(ctx, process.Command{Argv: argv, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: c.dir, Log: c.path(argv[0] + ".log")}) // a failure shows in its log
	})
}

func (c *Cluster) start() error {
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.Kubeconfig = c.path("kubeconfig")
	token := rand.Text()
	etcd := fmt.Sprint("http://127.0.0.1:", freePort())
	peers := fmt.Sprint("http://127.0.0.1:", freePort())
	port := freePort()
	c.Config = &rest.Config{Host: fmt.Sprint("https://127.0.0.1:", port), BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: c.path("certs/apiserver.crt")}, QPS: -1}
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(assert.Must(rsa.GenerateKey(rand.Reader, 2048)))})
	if err := errors.Join(
		os.WriteFile(c.path("key"), key, 0o600), os.WriteFile(c.path("tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600), WriteKubeconfig(c.Kubeconfig, c.Config),
	); err != nil {
		return err
	}
	c.run(ctx, fmt.Sprintf(`etcd --data-dir etcd --listen-client-urls %s --advertise-client-urls %[1]s
		--listen-peer-urls %s --initial-advertise-peer-urls %[2]s --initial-cluster default=%[2]s`, etcd, peers))
	c.run(ctx, fmt.Sprintf(`kube-apiserver --etcd-servers=%s --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=%d
		--kubelet-preferred-address-types=InternalIP --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24
		--service-account-issuer=https://127.0.0.1 --service-account-key-file=key --service-account-signing-key-file=key`, etcd, port))
	scheme := runtime.NewScheme()
	err := corev1.AddToScheme(scheme)
	c.Config.APIPath = "/api"
	c.Config.GroupVersion = &corev1.SchemeGroupVersion
	c.Config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	for giveUp, ready := time.Now().Add(3*time.Minute), false; !ready; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(giveUp) {
			log, _ := os.ReadFile(c.path("kube-apiserver.log")) // only for the message
			return fmt.Errorf("the API server did not start: %w\n%s", err, log[max(0, len(log)-3000):])
		}
		// This fails until the API server has written its certificate.
		c.rest, err = rest.RESTClientFor(c.Config)
		if err == nil {
			err = c.rest.Verb(http.MethodGet).AbsPath("/readyz").Do(ctx).Error()
			ready = err == nil
		}
	}
	c.run(ctx, "kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port=0 --controllers=resourcequota,serviceaccount,root-ca-cert-publisher")
	return nil
}

// WriteKubeconfig writes a kubeconfig file with the host, the bearer token and the CA file of c.
func WriteKubeconfig(path string, c *rest.Config) error {
	return os.WriteFile(path, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority": %q}}],
"users": [{"name": "c", "user": {"token": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}]}`, c.Host, c.CAFile, c.BearerToken), 0o600)
}
