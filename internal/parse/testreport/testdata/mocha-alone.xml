<testsuite name="Mocha Tests" tests="1" failures="0" errors="1" skipped="0" timestamp="Thu, 31 Dec 2026 12:24:40 GMT" time="0.008">
<testcase classname="cart" name="totals (net)" file="/src/mocha/test/cart.js" time="0"><failure>total is 2, want 3
Error: total is 2, want 3
    at Context.&#x3C;anonymous&#x3E; (test/cart.js:3:36)
    at process.processImmediate (node:internal/timers:483:21)</failure></testcase>
</testsuite>
