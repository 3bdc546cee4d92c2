#!/bin/sh
# Starts the service, a worker, Jaeger, Prometheus and Grafana.
# The first start needs a repository's URL, and generates the secrets into .env.
set -eu
cd "$(dirname "$0")"

case ${1-} in
*[\'[:space:]]*) echo "up.sh: the URL must hold no quote or space" >&2 && exit 2 ;;
*:*) ;;
"") [ -e .env ] || { echo "usage: up.sh REPOSITORY_URL" >&2 && exit 2; } ;;
*) echo "up.sh: give the repository's URL; the containers cannot see a path" >&2 && exit 2 ;;
esac

(
	umask 077
	[ -e .env ] || for name in EDITOR_TOKEN WORKER_TOKEN METRICS_TOKEN GRAFANA_PASSWORD; do
		echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
	done >.env
	if [ -n "${1-}" ]; then
		{ grep -v '^REPO=' .env && printf "REPO='%s'\n" "$1"; } >.env.new
		mv .env.new .env
	fi
)

docker compose up --build --detach
cat <<END
The service  http://localhost:8080   sign in with EDITOR_TOKEN, from $PWD/.env
Grafana      http://localhost:3000
Jaeger       http://localhost:16686
Prometheus   http://localhost:9090
END
