<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="1" skipped="0" failures="1" errors="0" time="0.215646" timestamp="2026-12-31T12:14:37+00:00" hostname="host">
<properties>
</properties>
<testcase classname="spec.cart_spec" name="Cart totals (net)" file="./spec/cart_spec.rb" time="0.177404"><failure message="
expected: 3
     got: 2

(compared using ==)
" type="RSpec::Expectations::ExpectationNotMetError">Failure/Error: it(&quot;totals (net)&quot;) { expect(2).to eq(3) }

  expected: 3
       got: 2

  (compared using ==)
./spec/cart_spec.rb:2:in `block (2 levels) in &lt;top (required)&gt;&apos;</failure></testcase>
</testsuite>
