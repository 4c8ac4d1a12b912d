"""Which labels are wrong, which rows repeat, and which lie far from the rest.

One search (neighborhoods.py) serves all three. For the labels, labels.py runs the voters, then
the noise model, and then the decision.

settings.py has the numbers that shape the answer, and review.py the rows for a person to check.
"""

from gpucx.auditing.filter import AuditFilter
from gpucx.auditing.result import Audit
from gpucx.auditing.workflow import audit

__all__ = ["Audit", "AuditFilter", "audit"]
