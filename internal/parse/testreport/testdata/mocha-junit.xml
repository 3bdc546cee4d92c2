<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.045" tests="5" failures="2" skipped="1">
  <testsuite name="Root Suite" timestamp="2026-12-31T12:24:42" tests="1" time="0.000" failures="0">
    <testcase name="adds" time="0.000" classname="adds">
    </testcase>
  </testsuite>
  <testsuite name="cart" timestamp="2026-12-31T12:24:42" tests="3" file="/src/mocha/test/cart.js" time="0.003" failures="1">
    <testcase name="cart totals (net)" time="0.000" classname="totals (net)">
      <failure message="total is 2, want 3" type="Error"><![CDATA[Error: total is 2, want 3
    at Context.<anonymous> (test/cart.js:3:36)
    at process.processImmediate (node:internal/timers:483:21)]]></failure>
    </testcase>
    <testcase name="cart totals (net) twice" time="0.000" classname="totals (net) twice">
    </testcase>
  </testsuite>
  <testsuite name="bank" timestamp="2026-12-31T12:24:42" tests="1" file="/src/mocha/test/cart.js" time="0.017" failures="1">
    <testcase name="bank &quot;before all&quot; hook for &quot;pays&quot;" time="0.000" classname="&quot;before all&quot; hook for &quot;pays&quot;">
      <failure message="the bank is away" type="Error"><![CDATA[Error: the bank is away
    at Context.<anonymous> (test/cart.js:8:24)
    at process.processImmediate (node:internal/timers:483:21)]]></failure>
    </testcase>
  </testsuite>
</testsuites>