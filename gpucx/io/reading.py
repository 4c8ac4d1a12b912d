"""How a table was read, so that a later file can be read to mean the same."""

from dataclasses import dataclass, field, fields, replace
from itertools import chain, product
from typing import Any, Self

import numpy as np

from gpucx.data.columns import respelled
from gpucx.data.text import tidy
from gpucx.io.cells import Cells, Options, unique_names
from gpucx.io.inference.categories import distinct


@dataclass(frozen=True)
class Reading:
    """The options that were given, as in `Options`, and the shape of the file."""

    # What cells mean. These hold for every later file.
    missing: list[str] = field(default_factory=list)
    match_case: bool | None = None
    # How that one file was saved.
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    columns: int | None = None  # in the file, with the target
    spare: bool = False  # whether any of those was not learned from
    unnamed: int | None = None  # or in an array, whose columns are called x0, x1 and so on

    @classmethod
    def of(cls, options: Options, cells: Cells, *, spare: bool) -> Self:
        given = {name: getattr(options, name) for name in ("match_case", *_SAVING)}
        return cls(list(options.missing), **given, columns=cells.table.num_columns, spare=spare)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Raises an error if a value is of the wrong type."""
        reading = cls(**saved)
        typed = all(isinstance(saved[one.name], one.type) for one in fields(cls)[1:])  # type: ignore[arg-type]
        if not (typed and reading.missing == [str(word) for word in reading.missing]):
            raise ValueError("Its reading options are of the wrong type.")
        return reading

    def meanings(self, options: Options) -> Options:
        """These options, with what the cells meant."""
        case = self.match_case if options.match_case is None else options.match_case
        return replace(options, missing=[*self.missing, *options.missing], match_case=case)

    def attempts(self, options: Options) -> list[Options]:
        """The options to read a later file with, in turn, if it is silent on how it was saved.

        A sheet or decimal mark is kept unless it fails, since another could misread in silence.
        For the same reason the rest serve only if they are needed.
        """
        given = {name: getattr(self, name) for name in _SAVING if getattr(self, name) is not None}
        open_ = {k: v for k, v in given.items() if getattr(options, k) == getattr(Options, k)}
        found: list[Options] = []
        for parts in product((["sheet"], []), (["decimal"], []), ([], _LAYOUT)):
            attempt = replace(options, **{k: open_[k] for k in chain(*parts) if k in open_})
            found += [attempt] * (attempt not in found)
        return found

    def lined_up(self, cells: Cells, target: str | None, classes: list[str]) -> Cells:
        """A headerless file with its columns named as in training, whether or not it has labels."""
        names, count = cells.table.column_names, cells.table.num_columns
        if self.unnamed and not cells.titles and "x0" not in names and "x1" in names:
            if cells.titles == {} and (count != self.unnamed or cells.has_blank_column):
                raise ValueError(
                    f"It has {count} columns, but the model's table had {self.unnamed}."
                )
            lower = {f"x{place + 1}": f"x{place}" for place in range(count)}
            return replace(
                cells, table=cells.table.rename_columns([lower.get(n, n) for n in names])
            )
        if cells.titles != {} or not self.columns:
            return cells
        trained = unique_names([""] * self.columns)
        place = trained.index(target) if target in trained else count
        if count == self.columns:
            if place == count or _labels_fit(cells, place, classes) is not False:
                return cells
            problem = f"its column {place + 1} does not hold the model's classes"
        elif count != self.columns - 1 or cells.has_blank_column:
            problem = f"it has {count} columns with values, not {self.columns} with the target"
        elif self.spare and any(
            _labels_fit(cells, p, classes) for p in {max(0, place - 1), min(place, count - 1)}
        ):
            problem = "the column that it lacks could be the target, or one that is not used"
        else:
            names = [name for name in trained if name != target]
            return replace(cells, table=cells.table.rename_columns(names[:count]))
        raise ValueError(
            f"It has no header and {problem}, so it cannot be lined up with the training file. "
            "Add a header."
        )


def _labels_fit(cells: Cells, place: int, classes: list[str]) -> bool | None:
    """Whether most cells of a column are classes. None if it is blank, or one placeholder."""
    codes, values = distinct(cells, cells.table.column_names[place])
    spelled = respelled([tidy(value) for value in values], classes)
    lowered = {label.lower() for label in classes}
    known = np.array([(value or "").lower() in lowered for value in spelled])
    present = np.array([value not in ("", "?") for value in spelled])
    if known[codes].sum() * 2 > present[codes].sum():
        return True
    return False if present.sum() > 1 else None


_LAYOUT = ["header", "delimiter", "encoding"]
_SAVING = [*_LAYOUT, "decimal", "sheet"]
