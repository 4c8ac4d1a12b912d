"""Distances, nearest neighbours and spanning trees, exact on every backend.

The public functions are in distances.py, neighbors.py and spanning_tree.py. The filters, the
complexity measures and the audit build on the other files: space.py prepares a labelled table for
searching, pool.py finds the neighbours that vote on each row, and ties.py divides the votes among
neighbours that are equally far away.
"""

from gpucx.geometry.distances import pairwise_distances
from gpucx.geometry.neighbors import kneighbors
from gpucx.geometry.spanning_tree import minimum_spanning_tree

__all__ = ["kneighbors", "minimum_spanning_tree", "pairwise_distances"]
