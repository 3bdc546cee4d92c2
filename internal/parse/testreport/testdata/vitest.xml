<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="4" failures="2" errors="0" time="0.038130876">
    <testsuite name="broken.test.js" timestamp="2026-12-31T12:22:56.014Z" hostname="host" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="broken.test.js" name="broken.test.js" time="0">
            <failure message="Cannot find module &apos;./missing&apos; imported from &apos;/src/vitest/broken.test.js&apos;" type="Error">
Error: Cannot find module &apos;./missing&apos; imported from &apos;/src/vitest/broken.test.js&apos;
 ❯ broken.test.js:1:1

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;ERR_MODULE_NOT_FOUND&apos; }
Caused by: Error: Failed to load url ./missing (resolved id: ./missing) in /src/vitest/broken.test.js. Does the file exist?
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="cart.test.js" timestamp="2026-12-31T12:22:56.099Z" hostname="host" tests="3" failures="1" errors="0" skipped="0" time="0.038130876">
        <testcase classname="cart.test.js" name="adds" time="0.00103577">
        </testcase>
        <testcase classname="cart.test.js" name="cart &gt; totals (net)" time="0.031284235">
            <failure message="total is 2, want 3" type="Error">
Error: total is 2, want 3
 ❯ cart.test.js:4:38
            </failure>
        </testcase>
        <testcase classname="cart.test.js" name="cart &gt; totals (net) twice" time="0.000223078">
        </testcase>
    </testsuite>
</testsuites>
