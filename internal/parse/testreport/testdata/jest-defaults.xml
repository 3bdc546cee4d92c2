<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="4" failures="1" errors="0" time="2.427">
  <testsuite name="undefined" errors="0" failures="1" skipped="1" timestamp="2026-12-31T12:24:34" time="0.996" tests="4">
    <testcase classname=" adds" name=" adds" time="0.007">
    </testcase>
    <testcase classname="cart totals (net)" name="cart totals (net)" time="0.014">
      <failure>Error: total is 2, want 3
    at Object.&lt;anonymous&gt; (/src/jest/cart.test.js:3:38)
    at new Promise (&lt;anonymous&gt;)
    at runTest (/src/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="cart totals (net) twice" name="cart totals (net) twice" time="0.001">
    </testcase>
    <testcase classname="cart ships" name="cart ships" time="0">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>