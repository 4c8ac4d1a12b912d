"""Compiles kernels with g++, once for each distinct source, into a cache outside the checkout."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpucx-emulator"
PACKAGES = ("cupy-cuda13x", "nvidia-cuda-runtime", "nvidia-cuda-crt")
FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-fno-semantic-interposition",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-w",
)


class BuildError(Exception):
    """g++ refused the source."""


def missing_tool():
    """Why the emulator cannot run here, or None if it can."""
    if sys.platform != "linux":
        return "the CUDA emulator needs Linux"
    if shutil.which("g++") is None:
        return "the CUDA emulator needs g++"
    for package in PACKAGES:
        try:
            metadata.version(package)
        except metadata.PackageNotFoundError:
            return f"the CUDA emulator needs {package}, from the test extra"
    return None


def cached(key, suffix, make):
    """The file that ``make(path)`` writes, made only once for a key, however many processes ask."""
    import fcntl

    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                unfinished = path.with_suffix(".draft")
                make(unfinished)
                unfinished.replace(path)
    return path


@cache
def runtime_library():
    """The scheduler and the checker."""
    source = "".join(f'#include "{name}"\n' for name in ("scheduler.cpp", "checker.cpp"))
    return _library(source, ("-O2",), ())


def kernel_library(source, flags):
    """CUDA C++ as a shared library that calls into the runtime."""
    return _library('#include "shim.h"\n' + source, flags, (runtime_library(),))


def _library(source, flags, libraries):
    def make(path):
        # Linking is a separate step so that -fsanitize=thread does not bring its own library.
        compiled = path.with_suffix(".o")
        _run_compiler(
            *FLAGS, *flags, *_includes(), "-c", "-xc++", "-", "-o", compiled, source=source
        )
        _run_compiler("-shared", "-Wl,-Bsymbolic,-z,defs", compiled, *libraries, "-o", path)
        compiled.unlink()

    return cached((source, FLAGS, flags, libraries, _toolchain()), ".so", make)


def _run_compiler(*arguments, source=None):
    done = subprocess.run(["g++", *arguments], input=source, text=True, capture_output=True)
    if done.returncode:
        raise BuildError(done.stderr[:4000])


@cache
def _toolchain():
    """Everything besides a kernel's source that must invalidate its cached build."""
    sources = [path.read_text() for path in sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")])]
    return sources, [metadata.version(package) for package in PACKAGES]


@cache
def _includes():
    cupy, runtime, _ = (metadata.distribution(package) for package in PACKAGES)
    cupy_headers = cupy.locate_file("cupy/_core/include")
    bundled = [cupy_headers / "cupy/_cccl" / name for name in ("cub", "thrust", "libcudacxx")]
    folders = [HERE, *bundled, cupy_headers, runtime.locate_file("nvidia/cu13/include")]
    return [f"-I{folder}" for folder in folders]
