"""A reader that knows only docs/model-format.md gets the model's probabilities."""

import json
from io import BytesIO
from itertools import combinations
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from gpucx.analysis import Model, train
from tests.analysis.tables import tickets
from tests.analysis.test_model import VERSION_3

NEW = tickets(60, seed=1)[0]
NEW.loc[0, ["agent", "desk"]] = "new"
NEW.loc[1, ["code", "amount"]] = 777, 1e9


def scaled(values, place, encoder):
    median, offset, spread = np.array(encoder["statistics"])[:, place]
    values = np.nan_to_num(values, nan=median) if encoder["missing"] == "median" else values
    for _, centre, width, low, high in (tail for tail in encoder["tails"] if tail[0] == place):
        bent = width * np.arcsinh((values - centre) / width) if width else values
        excess = bent - bent.clip(low, high)
        room = (high - low) / 2
        values = bent.clip(low, high) + room * excess / (room + abs(excess))
    values = (values - offset) / spread
    knots = dict(encoder["ranks"]).get(place)
    return np.interp(values, *knots) if knots else values


def encoded(table, encoder):
    outputs = []
    codes = []
    numeric = 0
    for place, (name, levels) in enumerate(
        zip(encoder["names"], encoder["categories"], strict=True)
    ):
        if not levels:
            codes.append(table[name].to_numpy(float))
            outputs.append(scaled(codes[-1], numeric, encoder))
            numeric += 1
            continue
        codes.append(pd.Index(levels).get_indexer(table[name]) % (len(levels) + 1))
        plain = [0, 1, 0.5] if len(levels) == 2 else np.eye(len(levels) + 1, len(levels))
        outputs.append(np.array(dict(encoder["evidence"]).get(place, plain))[codes[-1]])
    for _, (first, *second), known, lists in encoder["lookups"]:
        keys = codes[first] * 2**26 + codes[second[0]] if second else codes[first]
        by_key = dict(zip(known, lists[:-1], strict=True))
        outputs.append([by_key.get(None if np.isnan(key) else key, lists[-1]) for key in keys])
    return np.column_stack(outputs) * (encoder["weights"] or 1)


def svm_scores(rows, member, arrays):
    classes = len(member["counts"])
    ((d, r, sigma, weight),) = map(dict.values, member["kernel"])
    distances = cdist(rows, arrays["vectors"].reshape(-1, rows.shape[1]))
    kernel = weight * ((d + r * np.exp(-(distances**r) / (r * sigma**2))) / (r + d)) ** (d + 1)
    owner = np.repeat(range(classes), member["counts"])
    coefficients = arrays["coefficients"].reshape(classes - 1, -1)
    values = np.full((len(rows), classes, classes), np.inf)
    for (a, b), intercept in zip(
        combinations(range(classes), 2), arrays["intercepts"], strict=True
    ):
        own = coefficients[b - 1] * (owner == a) + coefficients[a] * (owner == b)
        values[:, a, b] = kernel @ own + intercept
        values[:, b, a] = -values[:, a, b]
    return -member["softness"] * logsumexp(-values / member["softness"], axis=2)


def tree_scores(rows, _, arrays):
    scores = np.tile(arrays["baseline"], (len(rows), 1))
    children = arrays["children"]
    for root, output in zip(arrays["roots"], arrays["outputs"], strict=True):
        nodes = np.full(len(rows), root)
        while (children[2 * nodes] != nodes).any():
            values = rows[range(len(rows)), arrays["columns"][nodes]]
            above = values > arrays["thresholds"][nodes]
            sides = np.where(np.isnan(values), arrays["missing_sides"][nodes], above)
            nodes = children[2 * nodes + sides]
        scores[:, output] += arrays["values"][nodes]
    return scores


def probabilities(file):
    with ZipFile(file) as archive:
        header = json.loads(archive.read("model.json"))
        logits = np.array(header["calibration"]["biases"])
        for member, weight in zip(header["members"], header["calibration"]["weights"], strict=True):
            paths = [path for path in archive.namelist() if path.startswith(member["name"])]
            arrays = {p.split(".")[1]: np.frombuffer(archive.read(p), f"<{p[-3]}8") for p in paths}
            scores = svm_scores if member["name"] == "svm" else tree_scores
            logits = logits + weight * scores(encoded(NEW, member["encoder"]), member, arrays)
    return softmax(logits, axis=1)


def test_a_stored_file(backend):
    model = Model.load(VERSION_3)
    assert [member.name for member in model.members] == ["svm", "trees"]
    assert model.predict_proba(NEW, backend=backend) == pytest.approx(probabilities(VERSION_3))


@pytest.mark.parametrize("name", ["svm", "trees"])
def test_a_new_file_of_three_classes_with_pairs(name):
    X, y, _ = tickets(2000)
    y[(X.agent.str[1:].astype(int) % 2 == 0) ^ (X.desk == "north")] = "dropped"
    model = train(X, y, model=name).model
    file = BytesIO()
    model.save(file)
    assert name == "svm" or "pair" in [one[0] for one in model.encoder.to_dict()["lookups"]]
    assert model.predict_proba(NEW) == pytest.approx(probabilities(file))


@pytest.mark.parametrize("array", ["children", "roots", "columns", "outputs", "missing_sides"])
@pytest.mark.parametrize("value", [-1, 10**9])
def test_trees_that_would_read_out_of_bounds_are_refused(array, value):
    edited = BytesIO()
    with ZipFile(VERSION_3) as archive, ZipFile(edited, "w") as copy:
        for name in archive.namelist():
            content = archive.read(name)
            first = np.int64(value).tobytes() if name == f"trees.{array}.i64" else content[:8]
            copy.writestr(name, first + content[8:])
    with pytest.raises(ValueError, match="damaged"):
        Model.load(edited)
