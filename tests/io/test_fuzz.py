"""Damaged files give a table or a ValueError that gpucx worded, and nothing else."""

import random

import numpy as np
import pytest

from gpucx.io.writing import Extract
from tests.io.samples import grid, joined, load
from tests.io.test_formats import ARFF

TRIALS = 100
SEEDS = {
    "t.csv": joined(grid(missing="?")[:14]),
    "t.tsv": "Title\n\n" + joined(grid(lambda v: str(v).replace(".", ","))[:9], ";", "\r\n"),
    "t.txt": joined(grid()[1:5], ", "),
    "t.arff": ARFF,
    "t.dat": "@relation r\n@attribute u real\n@attribute y{a,b}\n@outputs y\n@data\n1,a\n2,b\n",
    "t.libsvm": "+1 1:0.5 3:1\n-1 2:1e3 # note\n",
}
PIECES = [
    *"\"',;\t\r\n {}%?@\\:.-e0\0é\ufeff\u0663",
    "1e999",
    "NA",
    "@data\n",
    "9" * 30,
    "\n\n",
    "nan",
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 1, 3, 20, 1000])
        text = text[:start] + rng.choice([*PIECES, "", text[start:end] * 2]) + text[end:]
    return text


def outcome(folder, text, name):
    try:
        return load(folder, text, name)
    except ValueError as error:
        return error


@pytest.mark.parametrize("name", SEEDS)
def test_damage_gives_a_table_or_a_clear_error(tmp_path, name):
    rng = random.Random(name)
    for _ in range(TRIALS):
        text = mutated(SEEDS[name], rng)
        result = outcome(tmp_path, text, name)
        if isinstance(result, ValueError):
            reason = str(result.__cause__)
            assert reason[0].isupper() or reason[0] == "'", (text, reason)
            assert type(result.__cause__) is ValueError, (text, reason)
        else:
            assert len(result.X) == len(result.y) > 0, text
            assert not np.isinf(result.X.select_dtypes(float)).any(axis=None), text
            Extract(result.raw, result.positions).write(tmp_path / "out.csv")
