#!/bin/sh
# Makes a small repository to try "scheduler serve" on, in a folder that does not
# exist yet. One commit of main breaks a test, and the branch "fix" repairs it.
set -eu

mkdir "${1:?name a new folder}"
cd "$1"
git init --quiet --initial-branch=main

commit() {
	git add --all
	git -c user.name=Example -c user.email=example@example.com -c commit.gpgsign=false commit --quiet --no-verify --allow-empty --message "$1"
}

cat >tasks.yaml <<'END'
tasks:
  build:
    command: mkdir out && cp price.sh out/shop.sh
    outputs: [out]
  test:
    dependencies: [build]
    inputs: []
    command: |
      total=$(sh out/shop.sh 4 250 10)
      echo "4 items of 250 with 10% off cost $total"
      [ "$total" = 900 ]
  lint:
    command: sh -n price.sh
  phone:
    dependencies: [build]
    dimensions: ["os:Android"]
    command: sh out/shop.sh 1 1 0
  soak:
    command: for i in $(seq 600); do echo "second $i"; sleep 1; done
jobs:
  test: {tasks: [test]}
  lint: {tasks: [lint]}
  phone: {tasks: [phone], trigger: on demand}
  soak: {tasks: [soak], trigger: on demand}
END
echo 'echo $(($1 * $2 * (100 - $3) / 100))' >price.sh
for subject in "Start the shop" "Add the catalogue" "Add a search box" "Show prices with tax"; do commit "$subject"; done
echo 'echo $(((100 - $3) / 100 * $1 * $2))' >price.sh
for subject in "Apply the discount first" "Translate the footer" "Add gift cards" "Update the logo"; do commit "$subject"; done

git checkout --quiet -b fix
git checkout --quiet main~4 -- price.sh
commit "Apply the discount last"
git checkout --quiet main
echo "Now: scheduler serve --repo $1"
