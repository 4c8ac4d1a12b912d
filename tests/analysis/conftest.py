import pytest

from gpucx.analysis.testing import Plan


@pytest.fixture
def split(monkeypatch):
    """The training and test rows of the latest analysis."""
    rows, make_plan = [], Plan.of

    def record(*arguments):
        plan = make_plan(*arguments)
        rows[:] = plan.train, plan.test
        return plan

    monkeypatch.setattr(Plan, "of", record)
    return rows
