import pytest

from gpucx.analysis import workflow


@pytest.fixture
def split(monkeypatch):
    """The training and test rows of the latest analysis."""
    rows, make_plan = [], workflow._plan

    def record(*arguments):
        plan = make_plan(*arguments)
        rows[:] = plan.train, plan.test
        return plan

    monkeypatch.setattr(workflow, "_plan", record)
    return rows
