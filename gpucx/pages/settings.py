"""The numbers that shape the reports' map of rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MapSettings:
    max_dots: int = 1000  # t-SNE lays out this many in a few seconds
    # Classes are sampled in proportion to this power of their size, so rare ones stay visible.
    class_size_power: float = 0.5
    max_perplexity: float = 30  # scikit-learn's default
    tsne_iterations: int = 400  # fewer than the default 1000, for speed; the map is only a sketch
    # A class is named at its densest spot, within this share of the map's width.
    density_radius: float = 0.05


DEFAULT_MAP_SETTINGS = MapSettings()
