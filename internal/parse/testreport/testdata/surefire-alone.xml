<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.CartTest" time="0.911" tests="1" errors="0" skipped="0" failures="1">
  <properties>
  </properties>
  <testcase name="total" classname="shop.CartTest" time="0.045">
    <failure message="total is &amp;#27;[31m2&amp;#27;[0m, want 3" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: total is &amp#27;[31m2&amp#27;[0m, want 3
	at shop.CartTest.total(CartTest.java:7)
]]></failure>
  </testcase>
</testsuite>