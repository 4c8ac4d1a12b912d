"""A trained model: its members, their blend, and its file."""

from gpucx.analysis.model.model import Model

__all__ = ["Model"]
