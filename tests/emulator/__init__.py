"""A CUDA device made of one CPU thread, on which the real CuPy and our real kernels run.

shim.h and scheduler.cpp execute CUDA C++, checker.cpp watches its every load and store, kernels.py
builds and launches it, and device.py puts all that where CuPy expects its driver.
"""
