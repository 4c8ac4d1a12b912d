"""Results that are computed when they are first asked for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def cached_result(method: Method) -> Method:
    """Keep a method's result in its owner's `results`.

    Not `cached_property`, which Python 3.11 locks for the whole class.
    """

    @wraps(method)
    def remembered(owner: Any, *arguments: Any) -> Any:
        if (key := (method.__module__, method.__qualname__, *arguments)) not in owner.results:
            owner.results[key] = method(owner, *arguments)
        return owner.results[key]

    return remembered  # type: ignore[return-value]
