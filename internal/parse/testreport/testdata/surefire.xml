<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.CartTest" time="0" tests="6" errors="0" skipped="1" failures="3">
  <properties>
  </properties>
  <testcase name="totalTax" classname="shop.CartTest" time="0"/>
  <testcase name="pay" classname="shop.CartTest" time="0">
    <flakyFailure message="the bank is away" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: the bank is away
	at shop.CartTest.pay(CartTest.java:9)
</stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="ship" classname="shop.CartTest" time="0">
    <skipped/>
  </testcase>
  <testcase name="total" classname="shop.CartTest" time="0">
    <failure message="total is &amp;#27;[31m2&amp;#27;[0m, want 3" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: total is &amp#27;[31m2&amp#27;[0m, want 3
	at shop.CartTest.total(CartTest.java:7)
]]></failure>
    <rerunFailure message="total is &amp;#27;[31m2&amp;#27;[0m, want 3" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: total is &amp#27;[31m2&amp#27;[0m, want 3
	at shop.CartTest.total(CartTest.java:7)
]]></stackTrace>
    </rerunFailure>
  </testcase>
</testsuite>