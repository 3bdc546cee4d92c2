<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="1" disabled="0" errors="0" time="0" timestamp="2026-12-31T12:15:34.218" name="AllTests">
  <testsuite name="Some/Discount" tests="1" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-31T12:15:34.218">
    <testcase name="Rate/1" value_param="50" file="cart_test.cc" line="6" status="run" result="completed" time="0" timestamp="2026-12-31T12:15:34.218" classname="Some/Discount">
      <failure message="cart_test.cc:6&#x0A;Expected equality of these values:&#x0A;  GetParam()&#x0A;    Which is: 50&#x0A;  10" type=""><![CDATA[cart_test.cc:6
Expected equality of these values:
  GetParam()
    Which is: 50
  10]]></failure>
    </testcase>
  </testsuite>
</testsuites>
