"""A decorator that caches a method's results on its instance."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def cached_result(method: Method) -> Method:
    """Cache a method's result, for each set of arguments, in the instance's `results` dict.

    It is also used in place of `functools.cached_property`, which in Python 3.11 takes one lock
    for all the instances of a class, and so would make threads wait for each other.
    """

    @wraps(method)
    def cached(instance: Any, *arguments: Any) -> Any:
        key = (method.__module__, method.__qualname__, *arguments)
        if key not in instance.results:
            instance.results[key] = method(instance, *arguments)
        return instance.results[key]

    return cached  # type: ignore[return-value]
