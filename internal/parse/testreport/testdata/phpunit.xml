<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="/src/phpunit/tests" tests="4" assertions="3" errors="0" warnings="0" failures="1" skipped="1" time="0.066287">
    <testsuite name="Shop\CartTest" file="/src/phpunit/tests/CartTest.php" tests="4" assertions="3" errors="0" warnings="0" failures="1" skipped="1" time="0.066287">
      <testcase name="testAdd" class="Shop\CartTest" classname="Shop.CartTest" file="/src/phpunit/tests/CartTest.php" line="5" assertions="1" time="0.065113"/>
      <testcase name="testShip" class="Shop\CartTest" classname="Shop.CartTest" file="/src/phpunit/tests/CartTest.php" line="6" assertions="0" time="0.000756">
        <skipped/>
      </testcase>
      <testsuite name="Shop\CartTest::testRate" tests="2" assertions="2" errors="0" warnings="0" failures="1" skipped="0" time="0.000418">
        <testcase name="testRate with data set #0" class="Shop\CartTest" classname="Shop.CartTest" file="/src/phpunit/tests/CartTest.php" line="8" assertions="1" time="0.000260"/>
        <testcase name="testRate with data set &quot;half&quot;" class="Shop\CartTest" classname="Shop.CartTest" file="/src/phpunit/tests/CartTest.php" line="8" assertions="1" time="0.000159">
          <failure type="PHPUnit\Framework\ExpectationFailedException">Shop\CartTest::testRate with data set "half" (50)
Failed asserting that 50 is identical to 10.

/src/phpunit/tests/CartTest.php:8</failure>
        </testcase>
      </testsuite>
    </testsuite>
  </testsuite>
</testsuites>
