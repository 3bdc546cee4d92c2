<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="0" skipped="0" failures="0" errors="0" time="0.000105" timestamp="2026-12-31T12:14:42+00:00" hostname="host">
<properties>
</properties>
</testsuite>
