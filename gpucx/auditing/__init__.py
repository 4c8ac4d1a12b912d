"""Which labels are wrong, which rows repeat, and which lie far from the rest.

    one search ---+--> voters --> noise model --> decision        (labels.py)
  neighborhoods   |    ridge, tree_voter   noise, checks   decision, exceptions
                  +--> duplicates, and rows shared with another table
                  +--> outliers

settings.py has the numbers that shape the answer, and review.py the rows for a person to check.
"""

from gpucx.auditing.filter import AuditFilter
from gpucx.auditing.result import Audit
from gpucx.auditing.workflow import audit

__all__ = ["Audit", "AuditFilter", "audit"]
