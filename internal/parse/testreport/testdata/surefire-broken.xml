<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.BankTest" time="0.628" tests="1" errors="1" skipped="0" failures="0">
  <properties>
  </properties>
  <testcase name="shop.BankTest" classname="shop.BankTest" time="0.509">
    <error message="the bank is away" type="java.lang.IllegalStateException">java.lang.IllegalStateException: the bank is away
	at shop.BankTest.open(BankTest.java:6)
</error>
  </testcase>
</testsuite>