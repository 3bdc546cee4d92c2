<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="3" skipped="1" failures="1" errors="0" time="0.243706" timestamp="2026-12-31T12:14:32+00:00" hostname="host">
<properties>
</properties>
<testcase classname="spec.cart_spec" name="Cart totals (net)" file="./spec/cart_spec.rb" time="0.196582"><failure message="
expected: 3
     got: 2

(compared using ==)
" type="RSpec::Expectations::ExpectationNotMetError">Failure/Error: it(&quot;totals (net)&quot;) { expect(2).to eq(3) }

  expected: 3
       got: 2

  (compared using ==)
./spec/cart_spec.rb:2:in `block (2 levels) in &lt;top (required)&gt;&apos;</failure></testcase>
<testcase classname="spec.cart_spec" name="Cart totals (net) twice" file="./spec/cart_spec.rb" time="0.022827"></testcase>
<testcase classname="spec.cart_spec" name="Cart ships" file="./spec/cart_spec.rb" time="0.000028"><skipped/></testcase>
</testsuite>
