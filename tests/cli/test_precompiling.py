"""The helper processes that compile on a first run."""

import subprocess

import pytest

from gpucx.backends import jit, threads
from gpucx.backends.cpu import peeling, smo
from gpucx.cli import precompiling, warm_up


def test_the_warm_up_runs_and_leaves_its_loops_on_disk():
    warm_up.warm_up(0, 1)
    assert not jit.awaits_caching(smo.smo)
    assert peeling._peel.signatures


@pytest.mark.parametrize(("cold", "cores", "helpers"), [(True, 3, 2), (True, 1, 0), (False, 8, 0)])
def test_helpers_start_only_on_a_cold_cache_and_end_with_the_command(
    monkeypatch, cold, cores, helpers
):
    started = []
    start = subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(jit, "awaits_caching", lambda _: cold)
    monkeypatch.setattr(threads, "default_threads", lambda: cores)
    monkeypatch.setattr(subprocess, "Popen", record)
    with precompiling.compiling_ahead("cpu"):
        assert [one.poll() for one in started] == [None] * helpers
    assert all(one.poll() is not None for one in started)


@pytest.mark.parametrize(
    ("options", "default", "starts"),
    [
        ("--backend cuda", "auto", False),
        ("", "cuda", False),
        ("--backend cpu", "cuda", True),
        ("", "auto", True),
    ],
)
def test_no_helper_starts_for_a_gpu(gpucx, monkeypatch, options, default, starts):
    attempts = []

    def refuse(command, **_):
        attempts.append(command)
        raise FileNotFoundError

    monkeypatch.setenv("GPUCX_BACKEND", default)
    monkeypatch.setattr(jit, "awaits_caching", lambda _: True)
    monkeypatch.setattr(threads, "default_threads", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    assert "no folder" in gpucx(f"train demo:iris -o absent/iris.gpucx {options}").err
    assert bool(attempts) == starts
