#!/bin/sh
# Builds deploy/Dockerfile, and checks that the image works: a service and a worker, each in a container with the settings
# of the Compose set-up, must find the commit that broke a task. It publishes no port, and removes what it has made.
#
#   deploy/test-image.sh podman|docker [OPTION...]
#
# The options are passed to the build, such as --pull=never or --network=host.
set -eu
cd "$(dirname "$0")/.."

case ${1-} in
podman | docker) engine=$1 && shift ;;
*) echo "usage: test-image.sh podman|docker [BUILD_OPTION...]" >&2 && exit 2 ;;
esac

name=scheduler-test-$$
image=localhost/$name
settings=$(mktemp -d)

clean_up() {
	status=$?
	if [ $status != 0 ]; then
		for container in service worker; do
			echo "The end of the $container's log:"
			"$engine" logs --tail 20 "$name-$container" || true
		done
	fi >&2
	{
		"$engine" rm --force --volumes "$name-worker" || true
		"$engine" rm --force --volumes "$name-service" || true
		"$engine" volume rm "$name-service" "$name-worker" || true
		"$engine" rmi "$image" || true
	} >/dev/null 2>&1
	rm -rf "$settings"
	exit $status
}
trap clean_up EXIT
trap 'exit 130' INT TERM

fail() {
	echo "test-image.sh: $*" >&2
	exit 1
}

# client runs a command of the client in the service's container.
client() { "$engine" exec --env SCHEDULER_TOKEN=editor-token-for-a-test "$name-service" scheduler "$@"; }

# await_culprit waits until the service blames the right commit, and no other.
await_culprit() {
	for _ in $(seq 300); do
		found=$(client culprits --json 2>/dev/null | tr -d ' \n') || true
		case $found in *"\"commits\":[\"$culprit\"]"*) return ;; esac
		[ "$("$engine" inspect --format '{{.State.Running}}' "$name-service")" = true ] || fail "the service has stopped"
		sleep 1
	done
	fail "the service does not blame $culprit, but says: $found"
}

# stop stops a container, whose program must end by itself and without an error.
stop() {
	"$engine" stop --time 60 "$name-$1" >/dev/null
	code=$("$engine" inspect --format '{{.State.ExitCode}}' "$name-$1")
	[ "$code" = 0 ] || fail "the $1 exited with $code when it was stopped"
}

"$engine" build --file deploy/Dockerfile --tag "$image" "$@" .
"$engine" run --rm --network none "$image" version

# The user 10001 must be able to read these files.
chmod 755 "$settings"
mkdir -m 755 "$settings/etc" "$settings/secrets"
install -m 644 deploy/compose/config.yaml "$settings/etc"
for role in editor worker metrics; do
	echo "$role-token-for-a-test" >"$settings/secrets/$role-token"
	chmod 644 "$settings/secrets/$role-token"
done

# The repository is made in the service's volume. The fifth of its eight commits breaks the task, which also tries the
# programs that the image promises.
# shellcheck disable=SC2016
culprit=$("$engine" run --rm --network none --volume "$name-service:/var/lib/scheduler" --entrypoint sh "$image" -ec '
	git init --quiet --initial-branch=main app && cd app
	cat >tasks.yaml <<END
tasks:
  test: {checkout: git, command: "git log -1 && git lfs version && ssh -V && id -u | grep -x 10001 && test ! -e broken"}
END
	for number in 1 2 3 4 5 6 7 8; do
		echo $number >number
		[ $number != 5 ] || touch broken
		git add . && git -c user.name=Test -c user.email=test@example.com commit --quiet --message "Commit $number"
	done
	git rev-parse HEAD~3')

# The two containers share a network that has only loopback.
"$engine" run --detach --name "$name-service" --network none --volume "$name-service:/var/lib/scheduler" \
	--volume "$settings/etc:/etc/scheduler:ro,z" --volume "$settings/secrets:/run/secrets:ro,z" "$image" \
	serve --config=/etc/scheduler/config.yaml --repo=/var/lib/scheduler/app --data=/var/lib/scheduler/data --listen=:8080 --json >/dev/null
"$engine" run --detach --name "$name-worker" --network "container:$name-service" --volume "$name-worker:/var/lib/scheduler/data" \
	--volume "$settings/secrets:/run/secrets:ro,z" "$image" \
	worker --server=http://localhost:8080 --token-file=/run/secrets/worker-token --data=/var/lib/scheduler/data --name=worker --json >/dev/null
await_culprit
client culprits

# Without the worker, the service can only know the culprit from its volume.
stop worker
stop service
"$engine" start "$name-service" >/dev/null
await_culprit
stop service
echo "The image works."
