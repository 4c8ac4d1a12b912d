"""How a table was read, so that a later file can be read to mean the same."""

from dataclasses import dataclass, field, fields, replace
from itertools import chain, product
from typing import Any, Self, get_origin

from gpucx.io.cells import Options

_LAYOUT = ["header", "delimiter", "encoding"]
_SAVING = [*_LAYOUT, "decimal", "sheet"]


@dataclass(frozen=True)
class Reading:
    """The options that were given, as in `Options`, and what the file itself showed."""

    # What cells mean. These hold for every later file.
    missing: list[str] = field(default_factory=list)
    match_case: bool | None = None
    # How that one file was saved.
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    # What it held.
    names: list[str] = field(default_factory=list)  # of all its columns, with the target
    spare: bool = False  # whether any of those was not learned from
    proven_decimal: str | None = None  # settles a later "1,234" that nothing else does
    booleans: list[str] = field(default_factory=list)  # its labels false and true, as spelled

    @classmethod
    def of(cls, options: Options, **shown: Any) -> Self:
        given = {name: getattr(options, name) for name in ("match_case", *_SAVING)}
        return cls(list(options.missing), **given, **shown)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Raises an error if a value is of the wrong type."""
        reading = cls(**saved)
        for one in fields(cls):
            value = getattr(reading, one.name)
            if get_origin(one.type) is list:
                fits = value == [str(word) for word in value]
            else:
                fits = isinstance(value, one.type)  # type: ignore[arg-type]
            if not fits:
                raise ValueError("Its reading options are of the wrong type.")
        if {reading.decimal, reading.proven_decimal} - {None, ".", ","}:
            raise ValueError("Its decimal mark is neither a point nor a comma.")
        return reading

    def names_for(self, count: int, target: str | None) -> list[str] | None:
        """The names of so many columns, if they are the file's with or without its target."""
        unlabelled = [name for name in self.names if name != (target or "")]
        return next((names for names in (self.names, unlabelled) if len(names) == count), None)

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
