"""Compiling our kernels for real GPUs, which needs NVRTC but no device."""

import json
import pkgutil
import re
from importlib import import_module

from gpucx.backends import cuda
from gpucx.backends.cuda.launch import COMPILER_OPTIONS, Kernel
from tests.emulator.build import cached


def all_kernels():
    """Every instantiation that a module of the backend declares."""
    found = set()
    for module in pkgutil.iter_modules(cuda.__path__):
        for value in vars(import_module(f"{cuda.__name__}.{module.name}")).values():
            values = value.values() if isinstance(value, dict) else [value]
            found |= {kernel for kernel in values if isinstance(kernel, Kernel)}
    return sorted(found, key=lambda kernel: kernel.name)


def assemble(source, name, architecture):
    """What the assembler says that a kernel uses, and its PTX. The options are CuPy's."""
    from cupy_backends.cuda.libs import nvrtc

    options = [*COMPILER_OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]

    def make(path):
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.addNameExpression(program, name)
            nvrtc.compileProgram(program, options)
            path.write_text(
                json.dumps([nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()])
            )
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)

    log, ptx = json.loads(
        cached((source, name, options, nvrtc.getVersion()), ".json", make).read_text()
    )
    function = name.partition("<")[0]
    reports = log.split("Compiling entry function ")
    (report,) = (part for part in reports if re.match(rf"'_Z{len(function)}{function}", part))
    units = {
        "registers": "registers",
        "shared": "bytes smem",
        "stack": "bytes stack frame",
        "spilled": "bytes spill stores",
    }
    usage = {
        key: sum(map(int, re.findall(rf"(\d+) {unit}", report))) for key, unit in units.items()
    }
    return usage | {"warnings": re.findall(r".*warning.*", log), "ptx": ptx}
