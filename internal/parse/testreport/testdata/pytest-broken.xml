<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" errors="1" failures="0" skipped="0" tests="2" time="3.203" timestamp="2026-12-31T12:14:16.573649" hostname="host"><testcase classname="" name="broken.test_import" time="0.000"><error message="collection failure">ImportError while importing test module '/src/pytest/broken/test_import.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/usr/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
broken/test_import.py:1: in &lt;module&gt;
    import missing
E   ModuleNotFoundError: No module named 'missing'</error></testcase><testcase classname="broken.test_stop" name="test_first" time="0.001" /><testcase time="0.000" /></testsuite></testsuites>