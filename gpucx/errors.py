"""What gpucx raises and warns with. Bad input is a plain ValueError that names the cause."""

from importlib import import_module
from types import ModuleType


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run here. The message gives the cause and the cure."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance, so there is no model to return."""


class MemoryBudgetError(MemoryError):
    """The job cannot fit the backend's memory, however small its tiles."""


class DeviceMemoryError(MemoryBudgetError):
    """The job cannot fit the GPU's memory. ``backend="auto"`` answers by using the CPU."""


class FallbackWarning(UserWarning):
    """A job that began on the GPU finished on the CPU."""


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
