"""Will removing noisy rows improve a nearest-neighbour classifier on this table?

`advise` predicts the answer quickly, from rules on the table's complexity measures. `measure` finds
it by cross-validation. `run_study` learns such rules from a folder of data sets.
"""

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
