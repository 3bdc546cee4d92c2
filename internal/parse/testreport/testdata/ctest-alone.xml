<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="1"
	failures="1"
	disabled="0"
	skipped="0"
	hostname="host"
	time="0"
	timestamp="2026-12-31T12:14:23"
	>
	<testcase name="cart.total" classname="cart.total" time="0.0488956" status="fail">
		<failure message=""/>
		<system-out>total is 2, want 3
</system-out>
	</testcase>
</testsuite>
