#!/bin/sh
# Shows the merge queue on a small repository of its own. Two changes each pass
# alone, and fail together: the first lands, and the second is rejected. Needs
# git, and either Go or $SCHEDULER, the path of the built program.
set -eu

work=$(mktemp -d)
service=
clean_up() {
	if [ -n "$service" ] && kill "$service" 2>/dev/null; then
		wait "$service" || true
	fi
	rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM
if [ -z "${SCHEDULER:-}" ]; then
	SCHEDULER=$work/scheduler
	(cd "$(dirname "$0")/.." && go build -o "$SCHEDULER" ./cmd/scheduler)
fi

# A bare repository stands for the git host.
git init --quiet --bare --initial-branch=main "$work/shop.git"
git init --quiet --initial-branch=main "$work/shop"
cd "$work/shop"

# push commits all files to the current branch, and pushes that.
push() {
	git add --all
	git -c user.name=Example -c user.email=example@example.com -c commit.gpgsign=false commit --quiet --no-verify --message "$1"
	git push --quiet --no-verify "$work/shop.git" HEAD
}

# show prints a command of scheduler, and runs it.
show() {
	printf '\n$ scheduler %s\n' "$*"
	"$SCHEDULER" "$@" 2>&1
}

cat >tasks.yaml <<'END'
tasks:
  lint:
    command: for file in *.sh; do sh -n "$file"; done
  test:
    command: [sh, test.sh]
    reports: [stdout]
END
cat >test.sh <<'END'
# Runs each file *_test.sh, and reports the results in the format TAP.
. ./shop.sh
count=0 status=0
for file in *_test.sh; do
	count=$((count + 1))
	if (. "./$file") 2>&1; then echo "ok $count - $file"; else echo "not ok $count - $file" && status=1; fi
done
echo "1..$count"
exit $status
END
echo 'total() { echo $(($1 * $2)); }' >shop.sh
echo '[ "$(total 4 250)" = 1000 ]' >basket_test.sh
push "Start the shop"

git checkout --quiet -b rename main
echo 'price() { echo $(($1 * $2)); }' >shop.sh
echo '[ "$(price 4 250)" = 1000 ]' >basket_test.sh
push "Rename total to price"

git checkout --quiet -b gift-cards main
echo '[ "$(total 2 25)" = 50 ]' >gift_card_test.sh
push "Test the total of gift cards"

cat >"$work/config.yaml" <<'END'
repos:
  - url: shop.git
    branches: [main]
    queue: {branches: [main]}
END
cd "$work"
: >service.log
"$SCHEDULER" serve --config config.yaml --data data --listen 127.0.0.1:0 --json 2>>service.log &
service=$!

# The service logs the address that it has chosen, and then reads the repository.
export SCHEDULER_SERVER=
until [ -n "$SCHEDULER_SERVER" ] && "$SCHEDULER" status --check >/dev/null 2>&1; do
	kill -0 "$service" 2>/dev/null || { cat service.log >&2 && exit 1; }
	sleep 0.1
	SCHEDULER_SERVER=$(sed -n 's/.*"msg":"serving".*"url":"\([^"]*\)".*/\1/p' service.log)
done

show land rename
# The expected exit status is 1, which says that the change was rejected.
show land gift-cards --wait || [ $? = 1 ]
show queue
printf '\n$ git log --graph main\n'
git -C shop.git --no-pager log --graph --abbrev=8 --format='%h %s' main
