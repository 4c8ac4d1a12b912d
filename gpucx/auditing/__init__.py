"""The audit: find a table's wrong labels, duplicate rows and outliers.

One nearest-neighbour search (neighborhoods.py) serves all three; workflow.py runs them in turn.
Labels are judged in labels.py, in these steps:

1. Several models, the *voters*, score each row's class without seeing its label (voters.py,
   ridge.py, tree_voter.py).
2. A noise model turns those scores into the probability that the label is wrong (noise.py).
3. Rows that a person has checked recalibrate those probabilities (correction.py).
4. Rows are flagged, and the clearest are marked for removal (decision.py, rule_exceptions.py).

settings.py has the numbers that shape the answer.
"""

from gpucx.auditing.filter import AuditFilter
from gpucx.auditing.result import Audit
from gpucx.auditing.workflow import audit

__all__ = ["Audit", "AuditFilter", "audit"]
