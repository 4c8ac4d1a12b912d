"""The GRPF kernel, a support vector classifier, and one that tunes itself."""

from gpucx.svm.classifier import SVC
from gpucx.svm.kernels import grpf_kernel
from gpucx.svm.tuned import TunedSVC

__all__ = ["SVC", "TunedSVC", "grpf_kernel"]
