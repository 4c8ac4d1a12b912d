"""A model as a header and arrays, and back. docs/model-format.md describes them."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucx._utils.json_values import json_safe
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.model.members import MEMBERS, Arrays, Member
from gpucx.data import TableEncoder
from gpucx.data.derived import RECIPES
from gpucx.data.encoder import schema_of
from gpucx.data.labels import labels_from_json, to_json
from gpucx.data.validation import check_count
from gpucx.io.reading import Reading

if TYPE_CHECKING:
    from gpucx.analysis.model.model import Model


def of(model: "Model") -> tuple[dict[str, Any], Arrays]:
    members, parts = [], {}
    for member in model.members:
        described, parts[member.name] = member.saved()
        members.append({"name": member.name, "encoder": member.encoder.to_dict(), **described})
    recipes = []
    for number, (column, recipe) in enumerate(model.recipes.items()):
        described, parts[f"derived{number}"] = recipe.saved()
        recipes.append({"column": column, "kind": recipe.kind, **described})
    for name in "summary", "fingerprints":
        if part := getattr(model, name):
            parts[name] = vars(part)
    header = {
        "target": model.target,
        "classes": [to_json(label) for label in model.classes],
        "dtype": model.classes.dtype.str,
        "named": model.named,
        "dates_as_seconds": model.dates_as_seconds,
        "width": model.width,
        "positions": model.positions,
        "reading": asdict(model.reading),
        "members": members,
        "derived": recipes,
        "calibration": json_safe(model.calibration),
        "preference": model.preference and model.preference._asdict(),
    }
    arrays = {f"{part}.{name}": own[name] for part, own in parts.items() for name in own}
    return header, {name: np.asarray(array) for name, array in arrays.items()}


def model_fields(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The arguments of `Model`. Raises an error if they do not fit together."""
    labels, width = header["classes"], check_count(header["width"], "width")
    members = tuple(_member(one, arrays, len(labels)) for one in header["members"])
    recipes = {
        str(saved["column"]): RECIPES[saved["kind"]].loaded(
            saved, _part(arrays, f"derived{number}")
        )
        for number, saved in enumerate(header.get("derived", []))
    }
    schema = replace(schema_of(members[0].encoder), recipes=recipes)
    positions = [check_count(place, "A position", 0, width - 1) for place in header["positions"]]
    calibration, preference = header["calibration"], header.get("preference")
    if calibration is not None:
        calibration = Calibration.from_dict(calibration, len(members), len(labels))
    if not (
        (calibration or [member.name for member in members] == ["svm"])
        and (preference is None or len(labels) == 2)
        and all(member.encoder.categories_ == schema.categories for member in members)
        and schema.named
        and len(set(schema.names)) == len(schema)
        and len(schema.inputs) == len(positions)
        and isinstance(labels, list)
        and isinstance(header["named"], bool)
        and isinstance(header["target"], str | None)
    ):
        raise ValueError("Its parts do not fit together.")
    summary, fingerprints = (_part(arrays, name) for name in ("summary", "fingerprints"))
    return {
        "members": members,
        "calibration": calibration,
        "classes": labels_from_json(labels, header["dtype"]),
        "positions": positions,
        "width": width,
        "named": header["named"],
        "target": header["target"],
        "recipes": recipes,
        "preference": None if preference is None else Preference.from_dict(preference),
        "summary": ColumnSummary.loaded(summary, schema, len(labels)) if summary else None,
        "fingerprints": Fingerprints.loaded(fingerprints) if fingerprints else None,
        "reading": Reading.from_dict(header["reading"]),
        "dates_as_seconds": header["dates_as_seconds"] is True,
    }


def _member(saved: dict[str, Any], arrays: Arrays, classes: int) -> Member:
    encoder = TableEncoder.from_dict(saved["encoder"]).set_output(transform="default")
    return MEMBERS[saved["name"]].loaded(encoder, saved, _part(arrays, saved["name"]), classes)


def _part(arrays: Arrays, name: str) -> Arrays:
    own = (key for key in arrays if key.startswith(f"{name}."))
    return {key.removeprefix(f"{name}."): arrays[key] for key in own}
