import json
from typing import NamedTuple

import pytest

from gpucx.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def gpucx(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        status = run([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(keepends=True) if "compiling" not in line]
        return Outcome(status, out, "".join(lines))

    return command


@pytest.fixture
def survey(tmp_path):
    """Two far-apart classes as a German spreadsheet exports them.

    Line 7 has the wrong label, and line 12 has none.
    """
    lines = ["id;size;noise;site;kind"]
    for i in range(60):
        kind = {5: "cat", 10: ""}.get(i, ["cat", "dog"][i % 2])
        size = f"{i % 2 * 100 + i / 10:.2f}".replace(".", ",")
        lines.append(f"{i + 1:03d};{size};{i * 7 % 5};{'=north' if i % 3 else 'south'};{kind}")
    (tmp_path / "survey.csv").write_text("\n".join(lines) + "\n")
    return lines
