"""What gpucx raises and warns with. Bad input is a plain ValueError that names the cause."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

_silenced = ContextVar("silenced", default=False)


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here. The message gives the cause and the cure."""


class DeviceFaultError(BackendUnavailableError):
    """The GPU gave a wrong answer. ``backend="auto"`` then falls back to the CPU."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance, so there is no model to return."""


class MemoryBudgetError(MemoryError):
    """The job cannot fit the backend's memory, however finely it is divided."""


class DeviceMemoryError(MemoryBudgetError):
    """The job cannot fit the GPU's memory. ``backend="auto"`` then falls back to the CPU."""


class FallbackWarning(UserWarning):
    """A job that began on the GPU finished on the CPU."""


def warn_about_data(
    message: str, category: type[Warning] = UserWarning, stacklevel: int = 1
) -> None:
    """Warn of something in the user's table, unless called inside `silenced_warnings`."""
    if not _silenced.get():
        warnings.warn(message, category, stacklevel + 1)


@contextmanager
def silenced_warnings() -> Iterator[None]:
    """Turn off `warn_about_data` in this thread only, which a warning filter cannot do."""
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


def install_command(extra: str) -> str:
    """The command that adds an optional part of gpucx."""
    return f"pip install '.[{extra}]' (in the gpucx checkout)"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only an extra installs, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed. Add it with: {install_command(extra)}"
        raise ModuleNotFoundError(message, name=error.name) from error
