"""Which labels are wrong, which rows repeat, and which lie far from the rest.

one neighbour search --+--> voters --> stack <--> channel --> judgement    (labels.py)
                       +--> duplicates, and rows shared with another table
                       +--> outliers
"""

from gpucx.auditing.filter import AuditFilter
from gpucx.auditing.result import Audit
from gpucx.auditing.workflow import audit

__all__ = ["Audit", "AuditFilter", "audit"]
