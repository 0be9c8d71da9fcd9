"""`pytest -p no_skips` fails a run in which any test was skipped, unless for want of a GPU. CI runs so."""

import re

import pytest

EXCUSED = re.compile(r"\b(CUDA|GPU|MPS)\b")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None:  # one of xdist's workers
        return
    for report in reporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if not EXCUSED.search(reason):
            reporter.write_line(f"\nMUST NOT SKIP {report.nodeid}: {reason}", red=True)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
