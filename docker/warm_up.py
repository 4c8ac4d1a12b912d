"""Run every CPU kernel once, so that Numba's cache goes into the image."""

import numpy as np

import gpucx
from gpucx.bench import synthetic

X, y = synthetic(4000, 32)
on_cpu = {"backend": "cpu"}

gpucx.analyze(X[:1200], y[:1200], **on_cpu)
gpucx.svm.SVC(**on_cpu).fit(X, y)
gpucx.complexity.profile(X, y, convention="survey", **on_cpu)
gpucx.pairwise_distances(X.astype(np.float32), **on_cpu)
gpucx.su_matrix(np.round(X * 10), **on_cpu)
for estimator in (*gpucx.filters.FILTERS.values(), *gpucx.selection.SELECTORS.values()):
    estimator(**on_cpu).fit(X[:300], y[:300])
