<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" errors="0" failures="1" skipped="0" tests="1" time="0.807" timestamp="2026-12-31T12:14:03.758181" hostname="host"><testcase classname="tests.test_cart.TestDiscount" name="test_rate[a b::c]" time="0.001"><failure message="AssertionError: assert 'a b::c' == '0.5'&#10;  - 0.5&#10;  + a b::c">self = &lt;test_cart.TestDiscount object at 0x7f1fa722e650&gt;, rate = 'a b::c'

    @pytest.mark.parametrize("rate", ["0.5", "a b::c"])
    def test_rate(self, rate):
&gt;       assert rate == "0.5"
E       AssertionError: assert 'a b::c' == '0.5'
E         - 0.5
E         + a b::c

tests/test_cart.py:20: AssertionError</failure></testcase></testsuite></testsuites>