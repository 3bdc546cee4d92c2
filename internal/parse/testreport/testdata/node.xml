<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="/src/node/broken.test.js" time="3.283622" classname="test" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 3, signal: null }
		</failure>
	</testcase>
	<testcase name="adds #1" time="0.001742" classname="test"/>
	<testsuite name="cart" time="0.043863" disabled="0" errors="0" tests="3" failures="2" skipped="2" hostname="host">
		<testcase name="totals (net)" time="0.000483" classname="test" failure="total is 2, want 3not ok 9 - only a message">
			<failure type="testCodeFailure" message="total is 2, want 3not ok 9 - only a message">
Error [ERR_TEST_FAILURE]: total is 2, want 3
not ok 9 - only a message
    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: total is 2, want 3
  not ok 9 - only a message
      at TestContext.&lt;anonymous> (/src/node/cart.test.js:4:38)
      at new Promise (&lt;anonymous>)
      at Array.map (&lt;anonymous>)
}
			</failure>
		</testcase>
		<testcase name="ships" time="0.000364" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="wraps" time="0.000279" classname="test" failure="not written">
			<skipped type="todo" message="true"/>
			<failure type="testCodeFailure" message="not written">
[Error [ERR_TEST_FAILURE]: not written] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: not written
      at TestContext.&lt;anonymous> (/src/node/cart.test.js:6:47)
}
			</failure>
		</testcase>
	</testsuite>
	<testsuite name="discount" time="0.021790" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="host">
		<testcase name="half" time="0.000257" classname="test"/>
	</testsuite>
	<!-- tests 7 -->
	<!-- suites 1 -->
	<!-- pass 3 -->
	<!-- fail 2 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 7395.963027 -->
</testsuites>
