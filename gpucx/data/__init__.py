"""Reading a table, encoding it as a numeric matrix, and adding noise to test methods with."""

# A map of the private modules. Start with `table`.
#
#   Input       containers, vectors, alignment   accept any library's array or frame
#               validation, sklearn_input        check matrices and parameters
#   Columns     values/, columns, schema         infer each column's type and parse its cells
#               derived/                         turn free text and dates into further columns
#   Labels      labels, target                   validate and number the classes
#   Rows        copies, repeats, sampling        find equal rows; draw samples and folds
#   Encoding    scaling, tails                   impute and scale numbers
#               encoding, target_encoding/       one-hot and target encode categories
#               features, encoder                the models' features; `TableEncoder`

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpucx.data.encoder import TableEncoder
    from gpucx.data.noise import add_feature_noise, add_label_noise
    from gpucx.io.table import read_table

__all__ = ["TableEncoder", "add_feature_noise", "add_label_noise", "read_table"]

_MODULE_BY_NAME = {
    "TableEncoder": "gpucx.data.encoder",
    "add_feature_noise": "gpucx.data.noise",
    "add_label_noise": "gpucx.data.noise",
    "read_table": "gpucx.io.table",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that functions of plain arrays do not have to import pandas.
    if name in _MODULE_BY_NAME:
        return getattr(import_module(_MODULE_BY_NAME[name]), name)
    raise AttributeError(f"module 'gpucx.data' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
