"""From a user's file or table to a matrix of numbers, and noise to test methods with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpucx.data.encoder import TableEncoder
    from gpucx.data.noise import add_feature_noise, add_label_noise
    from gpucx.io.table import read_table

__all__ = ["TableEncoder", "add_feature_noise", "add_label_noise", "read_table"]

_HOMES = {
    "TableEncoder": "gpucx.data.encoder",
    "add_feature_noise": "gpucx.data.noise",
    "add_label_noise": "gpucx.data.noise",
    "read_table": "gpucx.io.table",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that functions of plain arrays do not wait for pandas.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'gpucx.data' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
