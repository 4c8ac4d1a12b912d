"""A record of how the training file was read, so that later files are read the same way."""

from dataclasses import dataclass, field, fields, replace
from itertools import chain, product
from typing import Any, Self, get_origin

from gpucx.io.cells import Options

_LAYOUT_OPTIONS = ["header", "delimiter", "encoding"]
_FORMAT_OPTIONS = [*_LAYOUT_OPTIONS, "decimal", "sheet"]


@dataclass(frozen=True)
class ReadingRecord:
    """The user's `Options` and what was inferred. The fields are keys in a saved model."""

    # Options on what cells mean. They apply to every later file.
    missing: list[str] = field(default_factory=list)
    match_case: bool | None = None
    # Options on how the file was saved. A later file may differ.
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    # Inferred from the file.
    names: list[str] = field(default_factory=list)  # of all columns, including the target
    spare: bool = False  # whether any column was left out of the features
    proven_decimal: str | None = None  # the mark its numbers showed; decides a later "1,234"
    booleans: list[str] = field(default_factory=list)  # how its labels spelled false and true

    @classmethod
    def from_options(cls, options: Options, **inferred: Any) -> Self:
        given = {name: getattr(options, name) for name in ("match_case", *_FORMAT_OPTIONS)}
        return cls(list(options.missing), **given, **inferred)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Restore a saved record, checking the type of each value."""
        reading = cls(**saved)
        for declared in fields(cls):
            value = getattr(reading, declared.name)
            if get_origin(declared.type) is list:
                is_valid = value == [str(item) for item in value]
            else:
                is_valid = isinstance(value, declared.type)  # type: ignore[arg-type]
            if not is_valid:
                raise ValueError("Its reading options are of the wrong type.")
        if {reading.decimal, reading.proven_decimal} - {None, ".", ","}:
            raise ValueError("Its decimal mark is neither a point nor a comma.")
        return reading

    def names_for(self, n_columns: int, target: str | None) -> list[str] | None:
        """The training names, with or without the target, if either list has this length."""
        without_target = [name for name in self.names if name != (target or "")]
        for names in self.names, without_target:
            if len(names) == n_columns:
                return names
        return None

    def with_cell_options(self, options: Options) -> Options:
        """The options for a later file, with the training file's `missing` and `match_case`."""
        match_case = self.match_case if options.match_case is None else options.match_case
        return replace(options, missing=[*self.missing, *options.missing], match_case=match_case)

    def options_to_try(self, options: Options) -> list[Options]:
        """The options with which to try a later file, in order, until one works.

        Where the user gives no option, the training file's may be reused. Its sheet and decimal
        mark are used from the first attempt, as a file could be misread silently without them. Its
        header, delimiter and encoding are a fallback, as one could be misread silently with them.
        """
        reusable = {
            name: getattr(self, name)
            for name in _FORMAT_OPTIONS
            if getattr(self, name) is not None and getattr(options, name) == getattr(Options, name)
        }
        attempts = []
        # Each pair lists the options to reuse at first, and then if that fails.
        for groups in product((["sheet"], []), (["decimal"], []), ([], _LAYOUT_OPTIONS)):
            reused = {name: reusable[name] for name in chain(*groups) if name in reusable}
            attempt = replace(options, **reused)
            if attempt not in attempts:
                attempts.append(attempt)
        return attempts
