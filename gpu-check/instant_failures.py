"""A pytest plugin that prints each failure at once, since a run may be stopped before its end."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        print(f"\n{report.longreprtext}\n{report.capstderr}", flush=True)
