"""Entropy, symmetric uncertainty (SU) and supervised discretisation."""

from gpucx.information.uncertainty import su_matrix

__all__ = ["su_matrix"]
