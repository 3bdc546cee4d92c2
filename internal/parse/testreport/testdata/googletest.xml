<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="1" disabled="1" errors="0" time="0" timestamp="2026-12-31T12:15:34.098" name="AllTests">
  <testsuite name="Cart" tests="3" failures="0" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-31T12:15:34.098">
    <testcase name="Add" file="cart_test.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-31T12:15:34.098" classname="Cart" />
    <testcase name="Ship" file="cart_test.cc" line="3" status="run" result="skipped" time="0" timestamp="2026-12-31T12:15:34.098" classname="Cart">
      <skipped message="cart_test.cc:3&#x0A;"><![CDATA[cart_test.cc:3
]]></skipped>
    </testcase>
    <testcase name="DISABLED_Wrap" file="cart_test.cc" line="4" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Cart" />
  </testsuite>
  <testsuite name="Some/Discount" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-31T12:15:34.098">
    <testcase name="Rate/0" value_param="10" file="cart_test.cc" line="6" status="run" result="completed" time="0" timestamp="2026-12-31T12:15:34.098" classname="Some/Discount" />
    <testcase name="Rate/1" value_param="50" file="cart_test.cc" line="6" status="run" result="completed" time="0" timestamp="2026-12-31T12:15:34.098" classname="Some/Discount">
      <failure message="cart_test.cc:6&#x0A;Expected equality of these values:&#x0A;  GetParam()&#x0A;    Which is: 50&#x0A;  10" type=""><![CDATA[cart_test.cc:6
Expected equality of these values:
  GetParam()
    Which is: 50
  10]]></failure>
    </testcase>
  </testsuite>
</testsuites>
