<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="3" failures="1" errors="0" uuid="02dc7a2a-7d5a-4735-a9f8-054564fa2f37" timestamp="2026-12-31T12:23:16.966+00:00" time="0.217">
    <testsuite name="shop" tests="3" disabled="0" errors="0" failures="1">
        <testcase name="cart::pay" classname="shop" timestamp="2026-12-31T12:23:17.063+00:00" time="0.069">
            <flakyFailure timestamp="2026-12-31T12:23:16.967+00:00" time="0.088" message="thread &apos;cart::pay&apos; (18252) panicked at src/lib.rs:8:16" type="test failure with exit code 101">thread &apos;cart::pay&apos; (18252) panicked at src/lib.rs:8:16:
the bank is away
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test cart::pay ... FAILED

failures:

failures:
    cart::pay

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.03s

</system-out>
                <system-err>
thread &apos;cart::pay&apos; (18252) panicked at src/lib.rs:8:16:
the bank is away
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
        <testcase name="cart::total" classname="shop" timestamp="2026-12-31T12:23:16.967+00:00" time="0.073">
            <failure message="thread &apos;cart::total&apos; (18251) panicked at src/lib.rs:4:18" type="test failure with exit code 101">thread &apos;cart::total&apos; (18251) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-31T12:23:17.055+00:00" time="0.102" message="thread &apos;cart::total&apos; (18256) panicked at src/lib.rs:4:18" type="test failure with exit code 101">thread &apos;cart::total&apos; (18256) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test cart::total ... FAILED

failures:

failures:
    cart::total

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.04s

</system-out>
                <system-err>
thread &apos;cart::total&apos; (18256) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test cart::total ... FAILED

failures:

failures:
    cart::total

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.01s

</system-out>
            <system-err>
thread &apos;cart::total&apos; (18251) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="cart::total_tax" classname="shop" timestamp="2026-12-31T12:23:17.132+00:00" time="0.051">
        </testcase>
    </testsuite>
</testsuites>
