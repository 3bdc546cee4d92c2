<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="5"
	failures="1"
	disabled="1"
	skipped="2"
	hostname="host"
	time="0"
	timestamp="2026-12-31T12:14:23"
	>
	<testcase name="cart.total" classname="cart.total" time="0.0349228" status="fail">
		<failure message=""/>
		<system-out>total is 2, want 3
</system-out>
	</testcase>
	<testcase name="cart.total_tax" classname="cart.total_tax" time="0.0274387" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="ship" classname="ship" time="0.0402673" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="wrap" classname="wrap" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="unbuilt" classname="unbuilt" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: ./missing</system-out>
	</testcase>
</testsuite>
