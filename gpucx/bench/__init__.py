"""The hardware benchmark: the same jobs on every backend present."""

from gpucx.bench.cases import CASES, synthetic
from gpucx.bench.plot import plot
from gpucx.bench.runner import Benchmark, Timing, run

__all__ = ["CASES", "Benchmark", "Timing", "plot", "run", "synthetic"]
