<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="4" failures="1" errors="1" time="4.596">
  <testsuite name="undefined" errors="0" failures="1" skipped="1" timestamp="2026-12-31T12:24:24" time="2.704" tests="4">
    <testcase classname=" adds" name=" adds" time="0.01" file="cart.test.js">
    </testcase>
    <testcase classname="cart totals (net)" name="cart totals (net)" time="0.012" file="cart.test.js">
      <failure>Error: total is 2, want 3
    at Object.&lt;anonymous&gt; (/src/jest/cart.test.js:3:38)
    at new Promise (&lt;anonymous&gt;)
    at runTest (/src/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="cart totals (net) twice" name="cart totals (net) twice" time="0.006" file="cart.test.js">
    </testcase>
    <testcase classname="cart ships" name="cart ships" time="0" file="cart.test.js">
      <skipped/>
    </testcase>
  </testsuite>
  <testsuite name="broken.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="broken.test.js" time="0" file="broken.test.js">
      <error>  ● Test suite failed to run

    Cannot find module &apos;./missing&apos; from &apos;broken.test.js&apos;

    &gt; 1 | require(&quot;./missing&quot;);
        | ^
      2 |

      at Object.require (broken.test.js:1:1)
</error>
    </testcase>
    <testcase classname="Test suite failed to run" name="broken.test.js" time="0" file="broken.test.js">
      <failure>{&quot;code&quot;:&quot;MODULE_NOT_FOUND&quot;,&quot;hint&quot;:&quot;&quot;,&quot;requireStack&quot;:[&quot;/src/jest/broken.test.js&quot;],&quot;siblingWithSimilarExtensionFound&quot;:false,&quot;moduleName&quot;:&quot;./missing&quot;,&quot;_originalMessage&quot;:&quot;Cannot find module &apos;./missing&apos; from &apos;broken.test.js&apos;&quot;}</failure>
    </testcase>
  </testsuite>
</testsuites>