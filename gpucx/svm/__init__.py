"""The GRPF kernel, a support vector classifier, and one that tunes itself.

classifier.py, tuned.py   the estimators, `SVC` and `TunedSVC`
learning.py               from a table to a tuned kernel, by column_weights.py and tuning/
training.py, solver.py    one dual problem for each pair of classes, and their solver
reduction.py              training on part of a large table
model.py                  a trained SVM, and prediction
linear.py                 linear SVMs, for the complexity measures
settings.py               every tunable number
"""

from gpucx.svm.classifier import SVC
from gpucx.svm.kernels import grpf_kernel
from gpucx.svm.tuned import TunedSVC

__all__ = ["SVC", "TunedSVC", "grpf_kernel"]
