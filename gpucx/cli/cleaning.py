"""The command that writes a table back with fewer rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx._utils.text import find_name, pluralize, quoted_list, shorten
from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Reviewed,
    Scale,
    Seed,
    Source,
    metric_named,
    metric_option,
    output_option,
    scale_named,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    heading,
    say,
    show_classes,
    show_compressed,
    show_input,
    show_json,
    show_rows,
)
from gpucx.cli.steps import Validate, configure, show_effect, validated

if TYPE_CHECKING:
    from gpucx.backends.protocol import Floats, Indices
    from gpucx.data.table import Table
    from gpucx.filters import NoiseFilter
    from gpucx.io.table import LoadedFile

_ROWS_SHOWN = 10
_DOUBTED = 0.25  # the noise score of a kept row whose votes are evenly split


def clean(
    source: Source,
    engine: Engine,
    output: Annotated[Path | None, output_option("The kept rows. Default: NAME.clean.csv.")] = None,
    removed: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The removed rows. Default: OUTPUT.removed.csv."),
    ] = None,
    name: Annotated[
        str,
        typer.Option(
            "--filter",
            metavar="NAME",
            help="audit, ENN, RENN, AllKNN, MENN, ENNTh, NCNEdit, RNG, TomekLinks, GE, NCR, CF, "
            "EF, CVCF, IPF or INFFC.",
        ),
    ] = "audit",
    k: Annotated[
        int | None, typer.Option("--k", "-k", metavar="N", help="Neighbours that vote.")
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
    from gpucx.io.formats import names_own_format

    judge = _filter_named(name, k).set_params(metric=metric_named(metric), scale=scale_named(scale))
    output = output or source.named(f".clean{writing.usual_extension(source.data)}")
    removed = removed or writing.companion(output, "removed")
    copies_lines = names_own_format(source.data, output, source.encoding)
    writing.check_formats(removed, *([] if copies_lines else [output]))
    outputs = Outputs([output, removed], [*source.paths, *(reviewed or [])], force)
    if reviewed and not isinstance(judge, AuditFilter):
        raise ValueError("--reviewed works only with the audit, which is the default filter.")
    if reviewed and copies_lines:
        raise ValueError(f"Corrected labels cannot be written to {output}. Name a .csv file.")

    with engine.started() as backend:
        table, checks = source.load_reviewed(reviewed)
        read = show_input(source.data, table, as_json)
        labels = {str(label): label for label in table.y.unique().tolist()}
        spared = [labels[find_name(label, list(labels), "class")] for label in protect or []]
        # GE would relabel rows, but only a person may change a cell here.
        configure(judge, k=k, protect=spared, random_state=seed, relabel=False, backend=backend)
        learned = _with_dates(table)
        judge.fit(learned, None, **checks)
        noisy = np.delete(np.arange(len(learned)), judge.sample_indices_)
        lost = np.bincount(learned.labels[noisy], minlength=len(learned.classes))
        classes = {
            str(learned.classes[c]): {"rows": int(learned.sizes[c]), "removed": int(lost[c])}
            for c in np.argsort(learned.target.present)
        }
        cautions = _cautions(judge, learned, classes)
        effect = validated(judge, learned, seed) if validate else None

    doubtful = getattr(judge, "wrong_", judge.noise_score_ > _DOUBTED)
    doubted = int(np.count_nonzero(doubtful[judge.sample_indices_]))
    cells, gone = table.cells, table.positions[noisy]
    scores = getattr(judge, "chance_wrong_", judge.noise_score_)
    reasons = {
        "row": cells.rows[gone],
        "noise_score": scores[noisy].round(6),
        "suggested_label": table.like_labels(judge.suggested_labels_[noisy]),
    }
    kept = np.delete(np.arange(len(cells.rows)), gone)
    with outputs.writing() as (kept_path, removed_path):
        if copies_lines:
            writing.copy_without(source.data, cells.rows[gone], kept_path, source.encoding)
        else:
            writing.Extract(cells, kept).write(kept_path)
        writing.Extract(cells, gone, before=reasons).write(removed_path)

    name = type(judge).__name__
    if as_json:
        counts = {"name": name, "kept": len(kept), "removed": len(gone), "rows": reasons["row"]}
        counts |= {"classes": classes, "worth_a_look": doubted, "cautions": cautions}
        files = {"output": str(output), "removed_output": str(removed)}
        run = {"backend": judge.backend_, "compressed_columns": judge.compressed_columns_}
        return show_json({"input": read, **run, "filter": counts, "effect": effect, **files})
    show_compressed(judge.compressed_columns_)
    heading(f"{name} removed {len(gone):,} of {len(cells.rows):,} rows, on {judge.backend_}")
    lines = [[label, one["rows"], one["removed"]] for label, one in classes.items()]
    show_classes(["class", "rows", "removed"], lines)
    say(f"  Kept, but worth a look: {pluralize(doubted, 'more row')}.")
    for caution in cautions:
        say(f"  {caution}")
    _show_worst(judge, table, noisy, scores)
    show_effect(effect, "cleaning", asked=validate)
    say()
    say(f"Wrote {pluralize(len(kept), 'row')} to {output} and {len(gone):,} to {removed}.")


def _with_dates(file: "LoadedFile") -> "Table":
    from gpucx.data.table import Table
    from gpucx.errors import silenced_warnings

    with silenced_warnings():  # the reader has named the dates already
        X = file.with_dates()
        return Table.of(X, file.y).with_dates(X).without_left_out()


def _filter_named(name: str, k: int | None) -> "NoiseFilter":
    from gpucx.auditing import AuditFilter
    from gpucx.filters import FILTERS

    kinds: dict[str, type[NoiseFilter]] = {
        "audit": AuditFilter,
        **FILTERS,
        "AuditFilter": AuditFilter,
    }
    name = find_name(name, list(kinds), "filter")
    judge = kinds[name](verbose=True)
    if k is not None and "k" not in judge.get_params():
        raise ValueError(f"{name} has no use for --k.")
    return judge


def _cautions(
    judge: "NoiseFilter", table: "Table", classes: dict[str, dict[str, int]]
) -> list[str]:
    """Reasons to think twice before using the output."""
    from gpucx.auditing import AuditFilter, wording
    from gpucx.efficacy import advise

    name, said = type(judge).__name__, []
    if heavy := [label for label, one in classes.items() if one["removed"] > one["rows"] / 4]:
        said.append(f"{name} takes over a quarter of these classes: {quoted_list(heavy)}.")
    if isinstance(judge, AuditFilter):
        if not judge.conclusive_:
            said.append(f"{wording.INCONCLUSIVE} Nothing is removed.")
        return [*said, wording.CAVEAT] if judge.wrong_.any() else said
    advice = advise(
        table, None, metric=judge.metric, scale=judge.scale, backend=judge.backend, verbose=True
    )
    if not (advice[name].recommended if name in advice else advice.best):
        said.append(f"The advice is against {name if name in advice else 'filtering'} here.")
    if said:
        said.append("Without --filter, clean removes only the labels that it is sure are wrong.")
    return [*said, wording.CAVEAT] if len(judge.sample_indices_) < len(table) else said


def _show_worst(
    judge: "NoiseFilter", file: "LoadedFile", noisy: "Indices", scores: "Floats"
) -> None:
    worst = noisy[(-scores[noisy]).argsort(kind="stable")[:_ROWS_SHOWN]]
    labels, suggested = file.y.iloc[worst].astype(str), judge.suggested_labels_[worst].astype(str)
    facts = file.X.index[worst], labels, suggested, scores[worst]
    texts = file.X[file.text_names].iloc[worst].fillna("").map(lambda text: shorten(text, 80))
    columns = [*facts, *(texts[name] for name in texts)]
    if lines := list(zip(*(column.tolist() for column in columns), strict=True)):
        heading("Most suspect rows")
        show_rows([file.cells.unit, "label", "suggested", "score", *texts], lines)
