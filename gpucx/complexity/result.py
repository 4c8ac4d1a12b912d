"""`Profile`, the result of measuring a table's complexity."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpucx.backends.types import Indices
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.plot import plot_standings
from gpucx.complexity.reference import Standing, standing_of


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Mapping[str, float]):
    """A table's complexity measures, by name.

    Attributes
    ----------
    convention : {"classic", "survey"}
        Which set of measures this is. The same name can have another formula in the other set.
    harder : dict
        For each measure, whether "high" or "low" values mean a harder problem.
    descriptions : dict
        What each measure means, in a few words.
    standings : dict
        For each measure, how it compares with 43 real data sets: the share of them that this table
        is ``harder_than``, their ``median``, and the name of the one whose value is ``nearest``.
    per_row : DataFrame
        Indexed by position in X, with the columns behind the measures that were computed:
        ``boundary`` (N1), ``friend_distance`` and ``enemy_distance`` (N2), ``misclassified`` and
        ``disagreement`` (N3) and ``local_set`` (LSC). ``disagreement`` is the share of the row's
        five nearest rows that have another label.
    editing_gain : float or None
        How much the leave-one-out balanced accuracy of a nearest-neighbour classifier rises if it
        ignores the rows whose labels disagree with their own neighbours. The advice on noise
        filters is based on it. None unless N3 was computed.
    n_rows, n_columns, n_classes : int
        The size of the table, or of the sample, that was measured.
    class_sizes : ndarray
        The number of rows in each class, in the order of the sorted labels.
    sample : ndarray or None
        The positions of the rows that were measured, if only a sample was.
    compressed_columns : list of str
        The columns whose extreme values ``scale="auto"`` compressed.
    backend : str
        Where it ran.

    Examples
    --------
    >>> from gpucx.complexity import profile
    >>> result = profile([[0], [1], [5], [7], [2.5]], list("aabbb"), measures=["N3"])
    >>> result
    Profile(classic: N3=0.2)
    >>> result.per_row.query("misclassified").index.tolist()
    [4]
    """

    _values: dict[str, float]
    convention: str
    per_row: pd.DataFrame
    editing_gain: float | None
    n_columns: int
    class_sizes: Indices
    sample: Indices | None
    compressed_columns: list[str]
    backend: str

    @property
    def n_rows(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def n_classes(self) -> int:
        return len(self.class_sizes)

    @property
    def harder(self) -> dict[str, str]:
        return {name: CONVENTIONS[self.convention].measures[name].harder for name in self}

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: CONVENTIONS[self.convention].measures[name].description for name in self}

    @property
    def standings(self) -> dict[str, Standing]:
        return {name: standing_of(self.convention, name, value) for name, value in self.items()}

    def plot(self, *others: "Profile", names: Sequence[str] | None = None, ax: Any = None) -> Any:
        """Plot each measure against those of real data sets. Needs the ``report`` extra.

        Parameters
        ----------
        *others : Profile
            More profiles to draw beside this one, in the same convention.
        names : list of str, optional
            For the legend: one for this profile, and one for each of the others.
        ax : matplotlib Axes, optional
            By default, those of a new pyplot figure.

        Returns
        -------
        matplotlib Axes
        """
        profiles = [self, *others]
        if not all(isinstance(p, Profile) and p.convention == self.convention for p in others):
            raise ValueError(
                f"The other profiles to plot must be in the {self.convention} convention too."
            )
        if names is not None and (isinstance(names, str) or len(names) != len(profiles)):
            raise ValueError(
                f"names must be a list of {len(profiles)} names, one for each profile."
            )
        return plot_standings(self.convention, [p.standings for p in profiles], names, ax)

    def to_frame(self) -> pd.DataFrame:
        """One row per measure: its value, the harder direction and a description."""
        columns = {"value": self._values, "harder": self.harder, "description": self.descriptions}
        return pd.DataFrame(columns).rename_axis("measure")

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.4g}" for name, value in self.items())
        return f"Profile({self.convention}: {values})"
