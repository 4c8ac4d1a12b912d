"""Run the examples in the README and the docs, and check their links."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import gpucx
from gpucx.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "sh" and page.name == "tutorial.md":
            assert all(run(shlex.split(line)[1:]) == 0 for line in block.splitlines())


def test_readme_commands_run(tmp_path, monkeypatch):
    from sklearn.datasets import load_wine

    monkeypatch.chdir(tmp_path)
    load_wine(as_frame=True).frame.to_csv("data.csv", index=False)
    load_wine(as_frame=True).data.to_csv("new.csv", index=False)
    lines = [line for block in blocks(PAGES[0], "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gpucx ")]
    assert len(commands) > 5
    for command in commands:
        if command[0] == "bench":
            command.extend(["--rows", "50"])  # keeps the benchmark short
        assert run(command) == 0, command


def test_every_public_name_is_in_the_reference_and_reachable_after_a_bare_import():
    reference = "".join(page.read_text() for page in (ROOT / "docs/api").glob("*.md"))
    packages = re.findall(r"^\.\. automodule:: gpucx\.([a-z]+)$", reference, re.MULTILINE)
    modules = {name for name in gpucx.__all__ if isinstance(getattr(gpucx, name), ModuleType)}
    assert modules <= set(packages)
    code = "import gpucx; " + "; ".join(f"gpucx.{name}" for name in packages)
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_the_gpu_notebook_runs(capsys, monkeypatch):
    monkeypatch.setenv("GPUCX_BACKEND", "cpu")
    cells = json.loads((ROOT / "examples/measure_your_gpu.ipynb").read_text())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            names |= {"SECONDS": 0, "SELF_TEST_ROWS": 300}
    block = capsys.readouterr().out.split("```")[1]
    assert block.count(": same") == 5
    assert all(part in block for part in ("Backend: cpu", "5 nearest neighbours", "GRPF SVM"))


@each_page
def test_linked_files_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_benchmark_has_a_place_for_its_table():
    scripts = "".join(script.read_text() for script in (ROOT / "benchmarks").glob("*.py"))
    places = re.findall(r'publish\("([\w.]+)", "([\w-]+)"', scripts)
    assert len(places) > 15
    for page, section in places:
        assert f"<!-- {section} -->" in (ROOT / "docs" / page).read_text(), (page, section)
