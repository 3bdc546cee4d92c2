<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="1" failures="1" errors="0" uuid="da50169a-3106-43f8-9ccd-5cfc4ab8e398" timestamp="2026-12-31T12:23:18.137+00:00" time="0.092">
    <testsuite name="shop" tests="1" disabled="0" errors="0" failures="1">
        <testcase name="cart::total" classname="shop" timestamp="2026-12-31T12:23:18.138+00:00" time="0.045">
            <failure message="thread &apos;cart::total&apos; (18301) panicked at src/lib.rs:4:18" type="test failure with exit code 101">thread &apos;cart::total&apos; (18301) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-31T12:23:18.185+00:00" time="0.044" message="thread &apos;cart::total&apos; (18303) panicked at src/lib.rs:4:18" type="test failure with exit code 101">thread &apos;cart::total&apos; (18303) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test cart::total ... FAILED

failures:

failures:
    cart::total

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;cart::total&apos; (18303) panicked at src/lib.rs:4:18:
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

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
            <system-err>
thread &apos;cart::total&apos; (18301) panicked at src/lib.rs:4:18:
total is 2, want 3
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
    </testsuite>
</testsuites>
