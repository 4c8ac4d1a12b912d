"""What only a real process shows: imports, signals, terminals and read-only folders."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpucx

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")
ROOT = Path(gpucx.__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_help_does_not_load_the_numeric_stack():
    done = python("-X", "importtime", "-m", "gpucx", "analyze", "--help", cwd=ROOT)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--report" in done.stdout
    assert not loaded & {"numpy", "pandas", "pyarrow", "numba", "sklearn", "scipy"}


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_write_and_a_busy_thread_and_leaves_nothing(tmp_path, number):
    script = f"""
import threading, time
from gpucx.cli.interrupts import stopping_promptly
from gpucx._utils.atomic import atomic_path

with stopping_promptly(), atomic_path({str(tmp_path / "out.csv")!r}) as scratch:
    threading.Thread(target=time.sleep, args=[600]).start()
    scratch.write_text("half")
    print(flush=True)
    time.sleep(600)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.communicate(timeout=60)[1] == b"Interrupted.\n"
    assert process.returncode == 128 + number
    assert not list(tmp_path.iterdir())


@posix
def test_a_hang_up_ends_the_compiling_helpers():
    script = """
import signal, subprocess, sys, time
from gpucx.backends import jit, threads
from gpucx.cli.interrupts import stopping_promptly
from gpucx.cli.precompiling import compiling_ahead

def start_sleeper(command, start=subprocess.Popen, **options):
    helper = start([sys.executable, "-c", "import time; time.sleep(30)"], **options)
    print(helper.pid, flush=True)
    return helper

signal.signal(signal.SIGHUP, signal.SIG_DFL)
jit.awaits_caching = lambda _: True
threads.default_threads = lambda: 2
subprocess.Popen = start_sleeper
with stopping_promptly(), compiling_ahead("cpu"):
    signal.raise_signal(signal.SIGHUP)
"""
    done = python("-c", script, cwd=ROOT)
    assert done.returncode == 128 + signal.SIGHUP
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


@posix
def test_a_hang_up_stays_ignored_under_nohup():
    script = """
import signal
from gpucx.cli.interrupts import stopping_promptly

signal.signal(signal.SIGHUP, signal.SIG_IGN)
with stopping_promptly():
    signal.raise_signal(signal.SIGHUP)
"""
    assert python("-c", script, cwd=ROOT).returncode == 0


@posix
def test_a_signal_inside_an_import_is_not_lost(tmp_path):
    (tmp_path / "optional.py").write_text(
        "import os, time\ntry:\n    os.kill(os.getpid(), 2); time.sleep(0.1)\n"
        "except BaseException:\n    raise ImportError\n"
    )
    script = f"""
import contextlib, pathlib, sys, time
from gpucx.cli.interrupts import stopping_promptly
sys.path.append({str(tmp_path)!r})
with stopping_promptly():
    with contextlib.suppress(ImportError):
        import optional
    time.sleep(30)
    print("went on")
"""
    done = python("-c", script, cwd=ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")


@posix
def test_a_read_only_install_compiles_once_into_the_user_s_cache(tmp_path):
    package = shutil.copytree(
        ROOT / "gpucx", tmp_path / "gpucx", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the cache folder's place stops root too, as permissions would not.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (tmp_path / "t.csv").write_text("a,b,y\n" + "1,2,u\n5,2,v\n" * 9)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/cache")}
    first, second = (
        python("-m", "gpucx", "select", "t.csv", "--force", cwd=tmp_path, env=env) for _ in range(2)
    )
    assert (first.returncode, first.stderr.count("compiling")) == (0, 1)
    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert list((tmp_path / "home").rglob("*.nbi"))


@posix
def test_ctrl_c_during_start_up_prints_no_traceback():
    script = """
import signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == "typer":
            signal.raise_signal(signal.SIGINT)

sys.meta_path.insert(0, Interrupting())
from gpucx.cli import main
main()
"""
    done = python("-c", script, "info", cwd=ROOT)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "Interrupted.\n")
