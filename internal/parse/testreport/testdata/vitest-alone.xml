<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="1" errors="0" time="0.0455716">
    <testsuite name="cart.test.js" timestamp="2026-12-31T12:23:02.993Z" hostname="host" tests="3" failures="1" errors="0" skipped="2" time="0.0455716">
        <testcase classname="cart.test.js" name="adds" time="0">
            <skipped/>
        </testcase>
        <testcase classname="cart.test.js" name="cart &gt; totals (net)" time="0.022466282">
            <failure message="total is 2, want 3" type="Error">
Error: total is 2, want 3
 ❯ cart.test.js:4:38
            </failure>
        </testcase>
        <testcase classname="cart.test.js" name="cart &gt; totals (net) twice" time="0">
            <skipped/>
        </testcase>
    </testsuite>
</testsuites>
