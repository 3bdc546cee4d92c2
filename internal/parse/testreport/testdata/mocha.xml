<testsuite name="Mocha Tests" tests="4" failures="0" errors="2" skipped="0" timestamp="Thu, 31 Dec 2026 12:24:38 GMT" time="0.018">
<testcase classname="" name="adds" file="/src/mocha/test/cart.js" time="0.001"/>
<testcase classname="cart" name="totals (net)" file="/src/mocha/test/cart.js" time="0"><failure>total is 2, want 3
Error: total is 2, want 3
    at Context.&#x3C;anonymous&#x3E; (test/cart.js:3:36)
    at process.processImmediate (node:internal/timers:483:21)</failure></testcase>
<testcase classname="cart" name="totals (net) twice" file="/src/mocha/test/cart.js" time="0"/>
<testcase classname="cart" name="ships" file="/src/mocha/test/cart.js" time="0"><skipped/></testcase>
<testcase classname="bank" name="&#x22;before all&#x22; hook for &#x22;pays&#x22;" file="/src/mocha/test/cart.js" time="0"><failure>the bank is away
Error: the bank is away
    at Context.&#x3C;anonymous&#x3E; (test/cart.js:8:24)
    at process.processImmediate (node:internal/timers:483:21)</failure></testcase>
</testsuite>
