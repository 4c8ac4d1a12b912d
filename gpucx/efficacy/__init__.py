"""Whether filtering will help: predicted by rules, measured by cross-validation, or studied."""

from gpucx.efficacy.advice import Advice, Recommendations, advise, advise_from
from gpucx.efficacy.gain import Gain, measure
from gpucx.efficacy.rules import Rule, Study
from gpucx.efficacy.study import run_study

__all__ = [
    "Advice",
    "Gain",
    "Recommendations",
    "Rule",
    "Study",
    "advise",
    "advise_from",
    "measure",
    "run_study",
]
