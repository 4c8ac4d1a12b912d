"""`Model`: the classifier that `analyze` and `train` build, and that a model file holds.

A model has one or two *members*, an SVM and boosted trees (members.py). Their scores are blended
into probabilities (calibration.py), and those into a class (cutoff.py). It also keeps a summary of
its training columns (drift.py) and hashes of its training rows (fingerprints.py). contents.py,
archive.py and migrations.py save and load it.
"""

from gpucx.analysis.model.model import Model

__all__ = ["Model"]
