#!/bin/sh
# Starts the service, a worker, Jaeger, Prometheus and Grafana.
# The first start needs a repository's URL, and generates the secrets into .env.
# With --postgres, the records are kept in the database whose URL is in FILE, and a second instance stands by.
set -eu
usage="usage: up.sh [--postgres FILE] REPOSITORY_URL"

store=
if [ "${1-}" = --postgres ]; then
	[ $# -ge 2 ] || { echo "$usage" >&2 && exit 2; }
	# The argument is not repeated, since it may be the URL itself, with its password.
	[ -r "$2" ] || { echo "up.sh: --postgres needs a readable file that holds the database's URL" >&2 && exit 2; }
	store=$(tr -d '\r' <"$2")
	store=${store#"$(printf '\357\273\277')"} # a byte order mark
	case $store in
	*[\'[:space:]]*) echo "up.sh: the database's URL must hold no quote or space; write them as %27 and %20" >&2 && exit 2 ;;
	postgres://* | postgresql://*) ;;
	*) echo "up.sh: $2 must hold a URL such as postgres://USER:PASSWORD@HOST/DATABASE" >&2 && exit 2 ;;
	esac
	shift 2
fi
[ $# -le 1 ] || { echo "$usage" >&2 && exit 2; }
cd "$(dirname "$0")"

case ${1-} in
*[\'[:space:]]*) echo "up.sh: the URL must hold no quote or space" >&2 && exit 2 ;;
*:*) ;;
"") [ -e .env ] || { echo "$usage" >&2 && exit 2; } ;;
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
	if [ -n "$store" ]; then
		{
			grep -v -e '^STORE_URL=' -e '^COMPOSE_FILE=' .env
			printf "STORE_URL='%s'\nCOMPOSE_FILE=compose.yaml:compose.postgres.yaml\n" "$store"
		} >.env.new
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
