#!/bin/sh
# Makes a small repository in which one of 30 commits breaks a test, and has
# scheduler find that commit. Needs git, and either Go or $SCHEDULER, the path of
# the built program. Arguments are passed on to "scheduler run".
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ -z "${SCHEDULER:-}" ]; then
	SCHEDULER=$work/scheduler
	(cd "$(dirname "$0")/.." && go build -o "$SCHEDULER" ./cmd/scheduler)
fi

git init --quiet --initial-branch=main "$work/shop"
cd "$work/shop"

commit() {
	git add --all
	git -c user.name=Example -c user.email=example@example.com -c commit.gpgsign=false commit --quiet --no-verify --message "$1"
}

cat >tasks.yaml <<'END'
tasks:
  build:
    command: mkdir out && cat src/*.sh >out/shop.sh
    inputs: [src]
    outputs: [out]
    idempotent: true # runs again only when src changes
  test:
    dependencies: [build]
    command: [sh, test.sh]
END
mkdir src
cat >src/total.sh <<'END'
total() { echo $(($1 * $2 * (100 - $3) / 100)); }
END
cat >test.sh <<'END'
. out/shop.sh
got=$(total 250 4 10)
echo "4 items of 250 with 10% off cost $got"
[ "$got" = 900 ] || { echo "expected 900"; exit 1; }
END
commit "Add the shop"

n=2
while [ $n -le 30 ]; do
	if [ $n = 19 ]; then
		cat >src/total.sh <<'END'
total() { echo $(((100 - $3) / 100 * $1 * $2)); }
END
		commit "Apply the discount first"
	else
		echo "item $n" >>catalogue.txt
		commit "Add item $n to the catalogue"
	fi
	n=$((n + 1))
done

# The test fails at the newest commit, so the expected exit status is 1.
"$SCHEDULER" run --data "$work/data" "$@" || [ $? = 1 ]
