"""When a test may be skipped: where something it needs is absent, but never in CI."""

import os
import re
import sys

import pytest

# A GPU machine runs the checkout as it is, and may lack what only a few modules import.
DISPENSABLE = r"No module named '(dask|distributed|imblearn|openpyxl|python_calamine|xlwt)'"


def _forbid_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed and (absent := re.search(DISPENSABLE, report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, absent[0])
        # Pytest leaves the module half imported, which would hide the cause from its importers.
        sys.modules.pop(collector.nodeid.removesuffix(".py").replace("/", "."), None)
    return _forbid_in_ci(report)
