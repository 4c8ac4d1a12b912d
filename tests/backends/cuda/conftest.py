from dataclasses import replace

import pytest

from gpucx.backends import CudaBackend


@pytest.fixture
def change_settings(monkeypatch):
    """A function that changes the `CudaSettings` of every `CudaBackend`, for one test."""

    def change(**changes):
        monkeypatch.setattr(CudaBackend, "settings", replace(CudaBackend.settings, **changes))

    return change
