import pytest

from gpucx.analysis.evaluation import EvaluationPlan


@pytest.fixture
def split(monkeypatch):
    """The training and test rows of the latest analysis."""
    rows = []
    make_plan = EvaluationPlan.choose

    def record(*arguments):
        plan = make_plan(*arguments)
        rows[:] = plan.train, plan.test
        return plan

    monkeypatch.setattr(EvaluationPlan, "choose", record)
    return rows
