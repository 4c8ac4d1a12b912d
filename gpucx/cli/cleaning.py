"""The ``clean`` command, which runs a noise filter and writes the kept and the removed rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx._utils.text import find_name, pluralize, quoted_list, shorten
from gpucx.cli.options import (
    BackendOptions,
    Force,
    Json,
    Reviewed,
    Scale,
    Seed,
    Source,
    metric_option,
    output_option,
    parse_metric,
    parse_scale,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    print_heading,
    print_text,
    show_classes,
    show_compressed,
    show_input,
    show_json,
    show_table,
)
from gpucx.cli.steps import (
    STEP_SETTINGS,
    Validate,
    cross_validate_step,
    set_supported_params,
    show_effect,
)

if TYPE_CHECKING:
    from gpucx.backends.types import Floats, Indices
    from gpucx.data.table import Table
    from gpucx.filters import NoiseFilter
    from gpucx.io.table import LoadedFile

_MAX_REMOVED_ROWS_SHOWN = 10
_MAX_SHOWN_TEXT_CHARACTERS = 80


def clean(
    source: Source,
    compute: BackendOptions,
    output: Annotated[Path | None, output_option("The kept rows. Default: NAME.clean.csv.")] = None,
    removed: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The removed rows. Default: OUTPUT.removed.csv."),
    ] = None,
    filter_name: Annotated[
        str,
        typer.Option(
            "--filter",
            metavar="NAME",
            help="audit, ENN, RENN, AllKNN, MENN, ENNTh, NCNEdit, RNG, TomekLinks, GE, NCR, CF, "
            "EF, CVCF, IPF or INFFC.",
        ),
    ] = "audit",
    k: Annotated[
        int | None,
        typer.Option("--k", "-k", metavar="N", help="How many nearest rows vote on a label."),
    ] = None,
    metric: Annotated[str, metric_option("euclidean")] = "euclidean",
    scale: Scale = "auto",
    protect: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Remove no row of this class.")
    ] = None,
    reviewed: Reviewed = None,
    validate: Validate = True,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Remove the rows whose labels are surely wrong, and write them to a file of their own."""
    import numpy as np

    from gpucx.auditing import AuditFilter
    from gpucx.io import writing
    from gpucx.io.formats import can_copy_lines

    noise_filter = _make_filter(filter_name, k)
    noise_filter.set_params(metric=parse_metric(metric), scale=parse_scale(scale))
    output = output or source.default_output(f".clean{writing.default_extension(source.data)}")
    removed = removed or writing.related_path(output, "removed")
    # Formats such as ARFF are written by copying the input's lines, so no label can change.
    copies_lines = can_copy_lines(source.data, output, source.encoding)
    writing.check_formats(removed, *([] if copies_lines else [output]))
    outputs = Outputs([output, removed], [*source.paths, *(reviewed or [])], force)
    if reviewed and not isinstance(noise_filter, AuditFilter):
        raise ValueError("--reviewed works only with the audit, which is the default filter.")
    if reviewed and copies_lines:
        raise ValueError(f"Corrected labels cannot be written to {output}. Name a .csv file.")

    with compute.started() as backend:
        file, review_arguments = source.load_reviewed(reviewed)
        input_summary = show_input(source.data, file, as_json)
        labels = {str(label): label for label in file.y.unique().tolist()}
        set_supported_params(
            noise_filter,
            k=k,
            protect=[labels[find_name(label, list(labels), "class")] for label in protect or []],
            relabel=False,  # GE would relabel rows, but this command only removes them
            random_state=seed,
            backend=backend,
        )
        table = _table_with_dates(file)
        noise_filter.fit(table, None, **review_arguments)
        noisy = np.delete(np.arange(len(table)), noise_filter.sample_indices_)
        by_class = _removals_by_class(table, noisy)
        cautions = _cautions(noise_filter, table, by_class)
        effect = cross_validate_step(noise_filter, table, seed) if validate else None

    # The audit has its own flags and probabilities. Other filters have only a noise score.
    scores = getattr(noise_filter, "chance_wrong_", noise_filter.noise_score_)
    is_doubtful = getattr(noise_filter, "wrong_", scores > STEP_SETTINGS.doubtful_noise_score)
    n_doubtful = int(np.count_nonzero(is_doubtful[noise_filter.sample_indices_]))

    # The file can have unlabelled rows that the table lacks. Those are kept.
    raw = file.raw  # its cells as they were read
    removed_rows = file.positions[noisy]
    kept_rows = np.delete(np.arange(len(raw.row_numbers)), removed_rows)
    row_numbers = raw.row_numbers[removed_rows]
    reasons = {
        "row": row_numbers,
        "noise_score": scores[noisy].round(6),
        "suggested_label": file.format_labels(noise_filter.suggested_labels_[noisy]),
    }
    with outputs.writing() as (kept_path, removed_path):
        if copies_lines:
            writing.copy_without_lines(source.data, row_numbers, kept_path, source.encoding)
        else:
            writing.Extract(raw, kept_rows).write(kept_path)
        writing.Extract(raw, removed_rows, before=reasons).write(removed_path)

    name = type(noise_filter).__name__
    if as_json:
        return show_json(
            {
                "input": input_summary,
                "backend": noise_filter.backend_,
                "compressed_columns": noise_filter.compressed_columns_,
                "filter": {
                    "name": name,
                    "kept": len(kept_rows),
                    "removed": len(noisy),
                    "rows": row_numbers,
                    "classes": by_class,
                    "worth_a_look": n_doubtful,
                    "cautions": cautions,
                },
                "effect": effect,
                "output": str(output),
                "removed_output": str(removed),
            }
        )
    show_compressed(noise_filter.compressed_columns_)
    n_rows = len(raw.row_numbers)
    print_heading(f"{name} removed {len(noisy):,} of {n_rows:,} rows, on {noise_filter.backend_}")
    rows = [[label, counts["rows"], counts["removed"]] for label, counts in by_class.items()]
    show_classes(["class", "rows", "removed"], rows)
    if n_doubtful:
        print_text(f"  Kept, but worth checking: {pluralize(n_doubtful, 'more row')}.")
    for caution in cautions:
        print_text(f"  {caution}")
    _show_most_suspect(noise_filter, file, noisy, scores)
    show_effect(effect, "cleaning", was_requested=validate)
    print_text()
    print_text(
        f"Wrote {pluralize(len(kept_rows), 'row')} to {output} and {len(noisy):,} to {removed}."
    )


def _table_with_dates(file: "LoadedFile") -> "Table":
    """The columns to learn from, and the dates, which the audit can use."""
    from gpucx.data.table import Table
    from gpucx.errors import silenced_warnings

    with silenced_warnings():  # they would repeat the notes that were printed for the file
        X = file.with_dates()
        return Table.from_input(X, file.y).with_dates(X).drop_unused_columns()


def _make_filter(name: str, k: int | None) -> "NoiseFilter":
    """An unfitted filter of this name. `k` is only checked here, before any file is read."""
    from gpucx.auditing import AuditFilter
    from gpucx.filters import FILTERS

    filter_types: dict[str, type[NoiseFilter]] = {
        "audit": AuditFilter,
        **FILTERS,
        "AuditFilter": AuditFilter,
    }
    name = find_name(name, list(filter_types), "filter")
    noise_filter = filter_types[name](verbose=True)
    if k is not None and "k" not in noise_filter.get_params():
        raise ValueError(f"The filter {name} does not take --k.")
    return noise_filter


def _removals_by_class(table: "Table", noisy: "Indices") -> dict[str, dict[str, int]]:
    """Each class's size and number of removed rows, in the sorted order of the classes."""
    import numpy as np

    n_removed = np.bincount(table.labels[noisy], minlength=len(table.classes))
    sorted_order = np.argsort(table.target.code_by_label)  # `labels` go by first appearance
    return {
        str(table.classes[c]): {"rows": int(table.class_sizes[c]), "removed": int(n_removed[c])}
        for c in sorted_order
    }


def _cautions(
    noise_filter: "NoiseFilter", table: "Table", by_class: dict[str, dict[str, int]]
) -> list[str]:
    """Reasons to think twice before using the output."""
    from gpucx.auditing import AuditFilter, wording
    from gpucx.efficacy import advise

    name = type(noise_filter).__name__
    cautions = []
    share = STEP_SETTINGS.heavy_removal_share
    depleted = [
        label for label, counts in by_class.items() if counts["removed"] > share * counts["rows"]
    ]
    if depleted:
        cautions.append(
            f"{name} removes over {share:.0%} of these classes: {quoted_list(depleted)}."
        )
    if isinstance(noise_filter, AuditFilter):
        if not noise_filter.conclusive_:
            cautions.append(f"{wording.INCONCLUSIVE} Nothing is removed.")
        if noise_filter.wrong_.any():
            cautions.append(wording.CAVEAT)
        return cautions

    advice = advise(
        table,
        None,
        metric=noise_filter.metric,
        scale=noise_filter.scale,
        backend=noise_filter.backend,
        verbose=True,
    )
    # For a filter that has no rules of its own, go by whether any filter is expected to help.
    should_help = advice[name].recommended if name in advice else advice.best
    if not should_help:
        subject = name if name in advice else "Filtering"
        cautions.append(f"{subject} is not expected to help on this table; gpucx profile says why.")
    if cautions:
        cautions.append("Without --filter, clean removes only rows that are surely mislabelled.")
    if len(noise_filter.sample_indices_) < len(table):
        cautions.append(wording.CAVEAT)
    return cautions


def _show_most_suspect(
    noise_filter: "NoiseFilter", file: "LoadedFile", noisy: "Indices", scores: "Floats"
) -> None:
    """Print the removed rows that have the highest scores, with any free text."""
    worst = noisy[(-scores[noisy]).argsort(kind="stable")[:_MAX_REMOVED_ROWS_SHOWN]]
    if not len(worst):
        return
    texts = file.X[file.text_names].iloc[worst].fillna("")
    texts = texts.map(lambda text: shorten(text, _MAX_SHOWN_TEXT_CHARACTERS))
    columns = [
        file.X.index[worst],
        file.y.iloc[worst].astype(str),
        noise_filter.suggested_labels_[worst].astype(str),
        scores[worst],
        *(texts[name] for name in texts),
    ]
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    print_heading("Most suspect rows")
    show_table([file.raw.unit, "label", "suggested", "score", *texts], rows)
