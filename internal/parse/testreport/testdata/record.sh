#!/usr/bin/env bash
# This runs real test runners on the projects in projects.txtar, and keeps their reports in this folder.
# The arguments name the runners, as in "./record.sh go pytest". README.md says what they need.
set -u
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
awk -v root="$work" '
  /^-- .* --$/ { file = root "/" $2; folder = file; sub(/\/[^\/]*$/, "", folder); system("mkdir -p " folder); next }
  file { print > file }' "$here/projects.txtar"
ln -s "${NODE_MODULES:-}" "$work/node_modules"
PATH=$work/node_modules/.bin:$PATH

# keep NAME [FILE] stores a report without this machine's paths, name and properties, and without the runners' own stack frames.
keep() {
  sed -E -e "s|$work|/src|g; s|${NODE_MODULES:-/src/node_modules}|/src/node_modules|g; s|hostname=\"[^\"]*\"|hostname=\"host\"|" \
    -e '/node_modules|node:|^\s+at (org|java|jdk|com\.sun)\.|<property /{/<property .*<\/properties>/!{/<\/?(test|failure|error)|\]\]>/!d}}' "${2:--}" > "$here/$1"
  rm -f "${2:-}"
}

record_go() {
  go test -json ./cart/... | keep go.jsonl
  go test -json -run '^(TestDiscount)$' ./cart/... | keep go-alone.jsonl
  FAIL_ONCE=1 go test -json -run TestPay -count 2 ./cart | keep go-repeat.jsonl
  go test -json -run '^$' -bench . -benchtime 1x ./cart | grep -v '"cpu: ' | keep go-benchmark.jsonl
  go test -json ./broken | keep go-build.jsonl
  GODEBUG=gotestjsonbuildtext=1 go test -json ./broken 2>&1 | keep go-build-text.jsonl
  go test -json ./crash | keep go-panic.jsonl
  go test -json -run TestHang -timeout 1s ./crash | keep go-timeout.jsonl
  go test -json -run TestExit ./crash | keep go-exit.jsonl
  LEAK=1 go test -json -run TestLast ./crash | keep go-main.jsonl
}
record_pytest() {
  pytest --junitxml=r.xml tests; keep pytest.xml r.xml
  pytest --junitxml=r.xml 'tests/test_cart.py::TestDiscount::test_rate[a b::c]'; keep pytest-alone.xml r.xml
  pytest --junitxml=r.xml -o junit_family=xunit1 -o junit_suite_name=shop tests; keep pytest-xunit1.xml r.xml
  pytest --junitxml=r.xml --tb=line --continue-on-collection-errors broken; keep pytest-broken.xml r.xml
}
record_jest() {
  export JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true
  jest -i --reporters=jest-junit; keep jest.xml junit.xml
  jest cart -i --reporters=jest-junit -t '^(cart totals \(net\))$'; keep jest-alone.xml junit.xml
  unset JEST_JUNIT_ADD_FILE_ATTRIBUTE JEST_JUNIT_REPORT_TEST_SUITE_ERRORS
  jest -i --reporters=jest-junit; keep jest-defaults.xml junit.xml
}
record_vitest() {
  vitest run --reporter=junit --outputFile=r.xml; keep vitest.xml r.xml
  vitest run --reporter=junit --outputFile=r.xml cart -t '^(cart totals \(net\))$'; keep vitest-alone.xml r.xml
}
record_mocha() {
  mocha --reporter xunit --reporter-option output=r.xml; keep mocha.xml r.xml
  mocha --reporter xunit --reporter-option output=r.xml --grep '^(cart totals \(net\))$'; keep mocha-alone.xml r.xml
  mocha --reporter mocha-junit-reporter; keep mocha-junit.xml test-results.xml
  mocha --reporter mocha-junit-reporter --grep '^(cart totals \(net\))$'; keep mocha-junit-alone.xml test-results.xml
}
record_node() {
  node --test --test-reporter=tap | keep node.tap
  node --test --test-reporter=tap --test-name-pattern='^(totals \(net\))$' cart.test.js | keep node-alone.tap
  node --test --test-reporter=tap --test-name-pattern='^(discount)$' cart.test.js | keep node-subtest-alone.tap
  node --test --test-reporter=junit | keep node.xml
}
record_perl() { perl cart.t 2>&1 | keep perl.tap; }
record_ctest() {
  cmake -B build
  ctest --test-dir build --output-junit r.xml; keep ctest.xml build/r.xml
  ctest --test-dir build --output-junit r.xml -R '^(cart\.total)$'; keep ctest-alone.xml build/r.xml
}
record_googletest() {
  c++ cart_test.cc -lgtest -lgtest_main -o cart_test
  ./cart_test --gtest_output=xml:r.xml; keep googletest.xml r.xml
  ./cart_test --gtest_output=xml:r.xml --gtest_filter=Some/Discount.Rate/1; keep googletest-alone.xml r.xml
}
record_phpunit() {
  phpunit --log-junit r.xml tests; keep phpunit.xml r.xml
  phpunit --log-junit r.xml --filter '/^(Shop\\CartTest::testRate with data set "half")$/' tests; keep phpunit-alone.xml r.xml
}
record_rspec() {
  rspec --format RspecJunitFormatter --out r.xml; keep rspec.xml r.xml
  rspec --format RspecJunitFormatter --out r.xml -E '^(Cart totals \(net\))$'; keep rspec-alone.xml r.xml
  rspec --format RspecJunitFormatter --out r.xml broken; keep rspec-broken.xml r.xml
}
record_nextest() {
  export RUST_BACKTRACE=0
  cargo nextest run --no-fail-fast; keep nextest.xml target/nextest/default/junit.xml
  cargo nextest run --no-fail-fast -- --exact cart::total; keep nextest-alone.xml target/nextest/default/junit.xml
}
record_surefire() {
  # This copy of Debian's Maven repository lets Maven work offline.
  cp -rL /usr/share/maven-repo repository
  set -- mvn -o -q -Dmaven.repo.local=repository compiler:testCompile surefire:test
  "$@" -Dsurefire.rerunFailingTestsCount=1
  keep surefire.xml target/surefire-reports/TEST-shop.CartTest.xml
  keep surefire-broken.xml target/surefire-reports/TEST-shop.BankTest.xml
  "$@" -Dtest='shop.CartTest#total'; keep surefire-alone.xml target/surefire-reports/TEST-shop.CartTest.xml
}

for runner in "$@"; do
  (cd "$work/$runner" && "record_$runner")
done
