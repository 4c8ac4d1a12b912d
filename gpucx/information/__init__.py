"""Entropy, symmetric uncertainty and discretisation."""

from gpucx.information.uncertainty import su_matrix

__all__ = ["su_matrix"]
