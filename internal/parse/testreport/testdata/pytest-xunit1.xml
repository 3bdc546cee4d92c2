<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="shop" errors="0" failures="2" skipped="1" tests="6" time="0.936" timestamp="2026-12-31T12:14:10.133870" hostname="host"><testcase classname="tests.test_cart" name="test_add" file="tests/test_cart.py" line="3" time="0.001" /><testcase classname="tests.test_cart" name="test_total" file="tests/test_cart.py" line="7" time="0.001"><failure message="ValueError: total is #x1B[31m2#x1B[0m, want 3">def test_total():
&gt;       raise ValueError("total is \x1b[31m2\x1b[0m, want 3")
E       ValueError: total is #x1B[31m2#x1B[0m, want 3

tests/test_cart.py:9: ValueError</failure></testcase><testcase classname="tests.test_cart" name="test_ship" file="tests/test_cart.py" line="11" time="0.001"><skipped type="pytest.skip" message="no carrier">/src/pytest/tests/test_cart.py:12: no carrier</skipped></testcase><testcase classname="tests.test_cart.TestDiscount" name="test_rate[0.5]" file="tests/test_cart.py" line="17" time="0.019" /><testcase classname="tests.test_cart.TestDiscount" name="test_rate[a b::c]" file="tests/test_cart.py" line="17" time="0.001"><failure message="AssertionError: assert 'a b::c' == '0.5'&#10;  - 0.5&#10;  + a b::c">self = &lt;test_cart.TestDiscount object at 0x7fa09f4bfa10&gt;, rate = 'a b::c'

    @pytest.mark.parametrize("rate", ["0.5", "a b::c"])
    def test_rate(self, rate):
&gt;       assert rate == "0.5"
E       AssertionError: assert 'a b::c' == '0.5'
E         - 0.5
E         + a b::c

tests/test_cart.py:20: AssertionError</failure></testcase><testcase classname="tests.test_cart.TestDiscount.TestNested" name="test_inner" file="tests/test_cart.py" line="22" time="0.000" /></testsuite></testsuites>