"""The hardware benchmark, which times the same jobs on the CPU and on any GPU."""

from gpucx.bench.cases import CASES, synthetic
from gpucx.bench.plot import plot
from gpucx.bench.runner import Benchmark, Timing, run

__all__ = ["CASES", "Benchmark", "Timing", "plot", "run", "synthetic"]
