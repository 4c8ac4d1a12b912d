"""The whole workflow on one table, its report, and models that can be saved."""

from gpucx.analysis.model import Model
from gpucx.analysis.result import Analysis
from gpucx.analysis.workflow import analyze, train
from gpucx.pages import require_report

__all__ = ["Analysis", "Model", "analyze", "require_report", "train"]
