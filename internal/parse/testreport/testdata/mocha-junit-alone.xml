<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.026" tests="4" failures="1">
  <testsuite name="Root Suite" timestamp="2026-12-31T12:24:44" tests="1" time="0.000" failures="0">
  </testsuite>
  <testsuite name="cart" timestamp="2026-12-31T12:24:44" tests="3" file="/src/mocha/test/cart.js" time="0.025" failures="1">
    <testcase name="cart totals (net)" time="0.000" classname="totals (net)">
      <failure message="total is 2, want 3" type="Error"><![CDATA[Error: total is 2, want 3
    at Context.<anonymous> (test/cart.js:3:36)
    at process.processImmediate (node:internal/timers:483:21)]]></failure>
    </testcase>
  </testsuite>
</testsuites>