"""Converting results to values that strict JSON can hold."""

import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any


def json_safe(value: Any) -> Any:
    """Convert dataclasses, mappings and arrays to dicts and lists, recursively.

    NaN and infinity become None, and any other type that JSON lacks becomes a string.
    """
    if is_dataclass(value) and not isinstance(value, type | Mapping):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {str(key): json_safe(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
