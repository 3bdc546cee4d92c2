package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// checkHandOver starts two instances, and stops the first. Both must watch the shared folder, which is at the given path.
func checkHandOver(t *testing.T, s *site, shared, metricsToken string, args func(instance int, address string) []string) {
	var instances []*program
	for i, role := range []string{"leading", "standing by"} {
		address := freeAddress(t)
		p := s.start(args(i, address)...)
		p.await(role, 1)
		proctest.Eventually(t, "the instance watches its parts", func() bool {
			return len(regexp.MustCompile(`scheduler_stuck\{part="(data_folder|shared_folder|loop)"\} 0`).FindAllString(scrape("http://"+address+"/metrics", metricsToken), -1)) == 3
		})
		instances = append(instances, p)
	}
	proctest.Eventually(t, "the shared folder is probed", func() bool {
		_, err := os.Stat(shared + "/scheduler.probe")
		return err == nil
	})
	instances[0].stop()
	instances[1].await("leading", 1)
	assert.Equal(t, "the password is logged", strings.Contains(instances[0].log()+instances[1].log(), postgrestest.Password), false)
}

func TestTheChartRunsTwoReplicasOnPostgres(t *testing.T) {
	r := newRelease(t)
	database := postgrestest.Start(t)
	s := &site{Repo: gittest.New(t), t: t, dir: r.dir}
	s.Commit("first", files{"tasks.yaml": "tasks: {}"})
	r.Post("secrets", fmt.Sprintf(`{"metadata": {"name": "database"}, "stringData": {"database-url": %q}}`, database.URL+"\n"))
	r.Post("persistentvolumeclaims", `{"metadata": {"name": "nfs"}, "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}}`)
	pod := r.install(fmt.Sprintf(`
repos: [{url: %q}]
pools: [{name: lab}]
postgres: {url: {file: /secrets/database-url}, schema: ci}
existingSecrets: [database]
sharedClaim: nfs`, s.Dir))
	assert.Equal(t, "replicas", *r.deployment().Spec.Replicas, 2)
	claims := decode[corev1.PersistentVolumeClaimList](t, r.Get("/api/v1/namespaces/"+r.Name+"/persistentvolumeclaims"))
	assert.Equal(t, "claims, with the shared one", len(claims.Items), 1)
	assert.Equal(t, "the password is in a ConfigMap", strings.Contains(r.Get("/api/v1/namespaces/"+r.Name+"/configmaps"), postgrestest.Password), false)
	args := replaceEach(r.mount(pod), pod.Containers[0].Args)
	checkHandOver(t, s, r.dir+"/shared", string(r.secret("ci-tokens")["metrics"]), func(instance int, address string) []string {
		return replaceEach(strings.NewReplacer("=:8080", "="+address, "[$(POD_IP)]:8080", address, "/scheduler/data", fmt.Sprint("/scheduler/data", instance)), args)
	})
}

func TestComposeRunsTwoInstancesOnPostgres(t *testing.T) {
	t.Parallel()
	database := postgrestest.Start(t)
	s := &site{Repo: gittest.New(t), t: t, dir: t.TempDir()}
	s.Commit("first", files{"tasks.yaml": "tasks: {}"})
	assert.Equal(t, "copying", os.CopyFS(filepath.Join(s.dir, "deploy"), os.DirFS(deploy)), nil)
	dir := filepath.Join(s.dir, "deploy/compose")
	_ = os.Remove(dir + "/.env") // a developer's own .env may have been copied
	docker := fakeTool(t, "docker", "")
	gittest.WriteFiles(t, s.dir, files{"url": "\ufeff" + database.URL + "\r\n", "quoted": database.URL + "'", "empty": ""})
	for argument, want := range map[string]string{database.URL: "needs a readable file", s.dir + "/quoted": "no quote", s.dir + "/empty": "must hold a URL"} {
		refused := exec.Command(dir+"/up.sh", "--postgres", argument, "file://"+s.Dir)
		refused.Env = docker
		out, err := refused.CombinedOutput()
		assert.Equal(t, want, err != nil && strings.Contains(string(out), want) && !strings.Contains(string(out), postgrestest.Password), true)
	}
	runTool(t, docker, dir+"/up.sh", "--postgres", s.dir+"/url", "file://"+s.Dir)
	// A later start keeps the choice.
	runTool(t, docker, dir+"/up.sh")
	runTool(t, nil, "docker-compose", "version")
	stack := decode[struct {
		Services map[string]struct {
			Command []string
			Volumes []struct{ Source, Target string }
			Secrets []struct{ Source string }
		}
		Secrets map[string]struct{ Environment string }
	}](t, runTool(t, nil, "sh", "-c", `cd "$0" && docker-compose config`, dir))

	// Each container's secrets and configuration go into a folder of its own. The volume is the same for all.
	within := func(name, address string) *strings.Replacer {
		own := filepath.Join(s.dir, name)
		return strings.NewReplacer("/run/secrets", own, "/etc/scheduler", own, "/var/lib/scheduler", s.dir+"/volume", "/etc/prometheus", dir+"/../helm/monitoring",
			"=:8080", "="+address, "=first:8080", "="+address, "=second:8080", "="+address)
	}
	for name, service := range stack.Services {
		for _, secret := range service.Secrets {
			value := regexp.MustCompile(stack.Secrets[secret.Source].Environment + `='?([^'\n]+)`).FindStringSubmatch(read(dir + "/.env"))[1]
			gittest.WriteFiles(t, s.dir, files{name + "/" + secret.Source: value})
		}
		for _, v := range service.Volumes {
			if strings.HasSuffix(v.Source, ".postgres.yaml") {
				gittest.WriteFiles(t, s.dir, files{name + "/" + filepath.Base(v.Target): within(name, "").Replace(read(v.Source))})
			}
		}
	}
	checkHandOver(t, s, s.dir+"/volume/shared", read(s.dir+"/prometheus/metrics-token"), func(instance int, address string) []string {
		name := []string{"scheduler", "second"}[instance]
		return replaceEach(within(name, address), stack.Services[name].Command)
	})
	runTool(t, nil, "promtool", "check", "config", s.dir+"/prometheus/prometheus.yml")
}
