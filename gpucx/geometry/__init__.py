"""Distances, nearest neighbours and spanning trees, exact on every backend."""

from gpucx.geometry.distances import pairwise_distances
from gpucx.geometry.neighbors import kneighbors
from gpucx.geometry.spanning_tree import minimum_spanning_tree

__all__ = ["kneighbors", "minimum_spanning_tree", "pairwise_distances"]
