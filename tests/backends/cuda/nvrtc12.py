"""Compiling every kernel with the NVRTC of the cuda12 extra, for cards that CUDA 13 has dropped.

A script, since a crash in the compiler takes its process with it. It prints each file as it starts.
"""

import ctypes
import sys
from collections import defaultdict
from importlib.metadata import distribution

from gpucx.backends.cuda.launch import COMPILER_OPTIONS
from tests.backends.cuda.nvrtc import all_kernels
from tests.emulator.build import cached

PACKAGE = "nvidia-cuda-nvrtc-cu12"


def compile_file(nvrtc, source, names, options):
    """The compiler's log. Raises AssertionError if it fails."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), flags)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.value.decode()
    return log.value.decode()


def compile_all(architecture):
    package = distribution(PACKAGE)
    folder = package.locate_file("nvidia/cuda_nvrtc/lib")
    ctypes.CDLL(next(folder.glob("libnvrtc-builtins.so.*")), ctypes.RTLD_GLOBAL)
    nvrtc = ctypes.CDLL(folder / "libnvrtc.so.12")
    options = [*COMPILER_OPTIONS, "-ftz=true", f"-arch=sm_{architecture}"]
    files = defaultdict(list)
    for kernel in all_kernels():
        if "mma.sync" not in kernel.source:  # these cards never run it: see `tensor_core_problem`
            files[kernel.file, kernel.source].append(kernel.name)
    for (file, source), names in files.items():
        print(file, flush=True)
        job = source, names, options
        cached(
            (job, package.version),
            ".log",
            lambda path, job=job: path.write_text(compile_file(nvrtc, *job)),
        )


if __name__ == "__main__":
    compile_all(int(sys.argv[1]))
