#!/usr/bin/env bash
# Builds a release archive for each system, and a file of their checksums. The argument is the output folder (default: dist).
# The version is the commit's tag. The variables TARGETS and BUILD_FLAGS override the defaults below.
set -euo pipefail
mkdir -p "${1:-dist}"
out=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."

read -ra targets <<<"${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}"
read -ra flags <<<"${BUILD_FLAGS:--trimpath -ldflags=-s}"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for target in "${targets[@]}"; do
	mkdir "$stage/build"
	CGO_ENABLED=${CGO_ENABLED:-0} GOOS=${target%/*} GOARCH=${target#*/} go build -buildvcs=true "${flags[@]}" -o "$stage/build/" ./cmd/scheduler
	version=$(go version -m "$stage"/build/scheduler* | awk '$1 == "mod" { print $3 }')
	name=scheduler-${version//[()]/}-${target/\//-}
	# Take only committed files, so that no local secret, such as Compose's .env, gets into the archive.
	git archive HEAD README.md CONTRIBUTING.md docs deploy examples | tar -xC "$stage/build"
	mv "$stage/build" "$stage/$name"
	if [[ $target == windows/* ]]; then
		rm -f "$out/$name.zip"
		(cd "$stage" && zip -qrX "$out/$name.zip" "$name")
	else
		tar -czf "$out/$name.tar.gz" --owner=0 --group=0 -C "$stage" "$name"
	fi
done

cd "$out"
sum=(sha256sum)
command -v sha256sum >/dev/null || sum=(shasum -a 256)
"${sum[@]}" scheduler-* | tee SHA256SUMS
