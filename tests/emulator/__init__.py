"""An emulated CUDA device, which runs the real CuPy and gpucx's real kernels on one CPU thread.

shim.h, mma.h   define CUDA's built-in functions for g++
scheduler.cpp   runs each CUDA thread as a fiber, in shuffled order
checker.cpp     checks every load and store for bounds, initialisation and races
build.py        compiles and caches the kernels
kernels.py      launches them
device.py       replaces the CUDA driver that CuPy calls
"""
