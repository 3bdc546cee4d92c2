<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="/src/phpunit/tests" tests="1" assertions="1" errors="0" warnings="0" failures="1" skipped="0" time="0.133293">
    <testsuite name="Shop\CartTest" file="/src/phpunit/tests/CartTest.php" tests="1" assertions="1" errors="0" warnings="0" failures="1" skipped="0" time="0.133293">
      <testsuite name="Shop\CartTest::testRate" tests="1" assertions="1" errors="0" warnings="0" failures="1" skipped="0" time="0.133293">
        <testcase name="testRate with data set &quot;half&quot;" class="Shop\CartTest" classname="Shop.CartTest" file="/src/phpunit/tests/CartTest.php" line="8" assertions="1" time="0.133293">
          <failure type="PHPUnit\Framework\ExpectationFailedException">Shop\CartTest::testRate with data set "half" (50)
Failed asserting that 50 is identical to 10.

/src/phpunit/tests/CartTest.php:8</failure>
        </testcase>
      </testsuite>
    </testsuite>
  </testsuite>
</testsuites>
