"""Convert a `Model` to a JSON header and named arrays, and back. archive.py writes those to a file.

docs/model-format.md describes every key. An array is named ``component.name``, as in
``svm.vectors``. Loading checks everything, since a file may be damaged or edited by hand.

A model's *members* are its SVM and its trees. A *recipe* derives columns from a text or a date.
"""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucx._utils.json_values import json_safe
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.model.members import MEMBER_TYPES, Arrays, Member
from gpucx.data import TableEncoder
from gpucx.data.derived import RECIPES
from gpucx.data.encoder import fitted_schema
from gpucx.data.labels import label_to_json, labels_from_json
from gpucx.data.validation import check_count
from gpucx.io.reading import ReadingRecord

if TYPE_CHECKING:
    from gpucx.analysis.model.model import Model


def serialize(model: "Model") -> tuple[dict[str, Any], Arrays]:
    """The model's header and arrays."""
    arrays_by_component = {}
    members = []
    for member in model.members:
        entry, arrays_by_component[member.name] = member.serialize()
        members.append({"name": member.name, "encoder": member.encoder.to_dict(), **entry})
    recipes = []
    for index, (column, recipe) in enumerate(model.recipes.items()):
        entry, arrays_by_component[f"derived{index}"] = recipe.saved()
        recipes.append({"column": column, "kind": recipe.kind, **entry})
    if model.summary:
        arrays_by_component["summary"] = vars(model.summary)
    if model.fingerprints:
        arrays_by_component["fingerprints"] = vars(model.fingerprints)

    header = {
        "target": model.target,
        "classes": [label_to_json(label) for label in model.classes],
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
    arrays = {
        f"{component}.{name}": np.asarray(array)
        for component, component_arrays in arrays_by_component.items()
        for name, array in component_arrays.items()
    }
    return header, arrays


def deserialize(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The keyword arguments of `Model`. Raises an error if the saved values are inconsistent."""
    labels = header["classes"]
    width = check_count(header["width"], "width")
    n_classes = len(labels)
    members = tuple(_deserialize_member(entry, arrays, n_classes) for entry in header["members"])
    recipes = {
        str(entry["column"]): RECIPES[entry["kind"]].loaded(
            entry, _component_arrays(arrays, f"derived{index}")
        )
        for index, entry in enumerate(header.get("derived", []))
    }
    schema = replace(fitted_schema(members[0].encoder), recipes=recipes)
    positions = [check_count(index, "A position", 0, width - 1) for index in header["positions"]]
    preference = header.get("preference")
    calibration = header["calibration"]
    if calibration is not None:
        calibration = Calibration.from_dict(calibration, len(members), n_classes)
    # Without a calibration there are no probabilities. Only a lone SVM can then predict, by voting.
    can_predict = calibration or [member.name for member in members] == ["svm"]
    is_consistent = (
        can_predict
        and (preference is None or n_classes == 2)
        and all(member.encoder.categories_ == schema.categories for member in members)
        and schema.named
        and len(set(schema.names)) == len(schema)
        and len(schema.inputs) == len(positions)
        and isinstance(labels, list)
        and isinstance(header["named"], bool)
        and isinstance(header["target"], str | None)
    )
    if not is_consistent:
        raise ValueError("Its header is inconsistent.")
    summary = _component_arrays(arrays, "summary")
    fingerprints = _component_arrays(arrays, "fingerprints")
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
        "summary": ColumnSummary.deserialize(summary, schema, n_classes) if summary else None,
        "fingerprints": Fingerprints.deserialize(fingerprints) if fingerprints else None,
        "reading": ReadingRecord.from_dict(header["reading"]),
        "dates_as_seconds": header["dates_as_seconds"] is True,
    }


def _deserialize_member(entry: dict[str, Any], arrays: Arrays, n_classes: int) -> Member:
    encoder = TableEncoder.from_dict(entry["encoder"]).set_output(transform="default")
    name = entry["name"]
    return MEMBER_TYPES[name].deserialize(
        encoder, entry, _component_arrays(arrays, name), n_classes
    )


def _component_arrays(arrays: Arrays, component: str) -> Arrays:
    """One component's arrays, without the prefix on their names."""
    prefix = f"{component}."
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
