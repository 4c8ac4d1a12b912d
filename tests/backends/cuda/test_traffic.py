"""Budgets on what a call asks of the device: a launch has a fixed cost, and a download waits."""

from contextlib import contextmanager
from functools import partial
from traceback import extract_stack

import numpy as np
import pytest

import gpucx
from gpucx.analysis import train
from gpucx.auditing.hints import Hints
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.workflow import audit_space
from gpucx.backends import CudaBackend, clock
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.complexity import profile
from gpucx.data.table import Table
from gpucx.filters import CVCF, ENN, RENN, NCNEdit
from gpucx.geometry.space import Space
from gpucx.neighbors import KNeighborsClassifier
from gpucx.pages.settings import MapSettings
from gpucx.selection import DCBFS, ReliefF
from gpucx.svm import SVC, TunedSVC
from tests.analysis.tables import tickets
from tests.backends.cuda.test_gram import duals, make_gram

pytestmark = pytest.mark.emulated

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = rng.normal(size=(60, 6)) + y[:, None]

CALLS = {
    "pairwise_distances": (lambda **on: gpucx.pairwise_distances(X, **on), 2, 1),
    "grpf_kernel": (lambda **on: gpucx.grpf_kernel(X, d=2, r=1, sigma=1, **on), 2, 1),
    "kneighbors": (lambda **on: gpucx.kneighbors(X, 5, **on), 9, 4),
    "minimum_spanning_tree": (lambda **on: gpucx.minimum_spanning_tree(X, **on), 28, 10),
    "su_matrix": (lambda **on: gpucx.su_matrix(X > 1, **on), 15, 3),
    "ENN": (lambda **on: ENN(**on).fit(X, y), 110, 22),
    "profile": (lambda **on: profile(X, y, measures=["N1", "N2", "N3", "T1"], **on), 220, 45),
    "DCBFS": (lambda **on: DCBFS(**on).fit(X, y), 45, 12),
    "SVC": (lambda **on: SVC(**on).fit(X, y), 8, 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_launches_and_downloads(emulator, name):
    call, launches, downloads = CALLS[name]
    backend = CudaBackend()
    emulator.launches.clear()
    emulator.downloads.clear()
    call(backend=backend)
    assert 0 < len(emulator.launches) <= launches
    assert len(emulator.downloads) <= downloads


def test_a_matrix_of_device_rows_stays_on_the_device(emulator):
    rows = CudaBackend().asarray(X)
    gpucx.pairwise_distances(rows)
    assert max(emulator.downloads) <= 32  # the probe, and the input's range


def test_a_round_of_the_svm_moves_a_few_numbers_whatever_its_size(emulator):
    gram = make_gram(CudaBackend(), X, "dot")[1]
    rounds = gram.rounds(duals([2500], len(X)))
    emulator.launches.clear()
    emulator.downloads.clear()
    emulator.uploads.clear()
    rounds.advance(np.array([1e-3]), 5)
    assert len(emulator.launches) <= 8
    assert (emulator.downloads, sum(emulator.uploads)) == ([32], 16)


def separable(rows, columns):
    labels = np.arange(rows) % 3
    noise = np.random.default_rng(0).normal(size=(rows, columns))
    return (noise + 2 * labels[:, None]).astype(np.float32), labels


def sampled_audit(table, labels):
    """With samples that are small beside the table, as they are beside a large one."""
    backend = CudaBackend()
    sizes = dict.fromkeys(["sample_rows", "pilot_rows", "exception_rows"], 30)
    settings = AuditSettings(**sizes, sample_rows_per_class=1, rare_class_rows=1)
    space = Space(backend, Table.from_input(table, labels).to_backend(backend), EUCLIDEAN, "auto")
    with backend.active():
        return audit_space(
            space, Hints(), settings, np.random.default_rng(0), np.arange(len(labels))
        )


ON_DEVICE = {
    "audit": sampled_audit,
    "profile": lambda X, y: profile(X, y, measures=["F1", "F2", "F3", "F4", "N1", "N2", "T1"]),
    "ENN": ENN().fit_resample,
    "RENN": RENN().fit_resample,
    "NCNEdit": NCNEdit().fit_resample,
    "k-NN": lambda X, y: KNeighborsClassifier().fit(X, y).predict(X),
    "SVC": lambda X, y: SVC(kernel="linear").fit(X, y).predict(X),
}


@pytest.mark.parametrize("name", ON_DEVICE)
def test_a_table_on_the_device_makes_no_round_trip(emulator, monkeypatch, name):
    """What grows with the rows is a few numbers for each, however wide the table is."""
    monkeypatch.setattr("gpucx.pages.overview.DEFAULT_MAP_SETTINGS", MapSettings(max_dots=30))
    moved = []
    for rows in 240, 360:
        table, labels = separable(rows, 160)
        table = CudaBackend().asarray(table)
        emulator.downloads.clear()
        emulator.uploads.clear()
        ON_DEVICE[name](table, labels)
        moved.append(max(emulator.downloads + emulator.uploads))
    assert moved[1] - moved[0] < 120 * 160 * 4 / 2


class Tensor:
    """Another library's array, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda array: array, Tensor], ids=["CuPy", "DLPack"])
def test_device_input_gives_the_host_input_s_answers(emulator, wrap):
    table, labels = separable(90, 4)
    labels[:5] = 1
    given, given_labels = (wrap(CudaBackend().asarray(own)) for own in (table, labels))
    found, expected = gpucx.audit(given, given_labels), gpucx.audit(table, labels, backend="cpu")
    assert found.backend == "cuda"
    assert found.rows.wrong.equals(expected.rows.wrong)
    assert found.rows.chance_wrong.to_numpy() == pytest.approx(expected.rows.chance_wrong, abs=1e-4)
    kept = ENN().fit_resample(given, given_labels)[0]
    assert np.array_equal(kept.get(), ENN(backend="cpu").fit_resample(table, labels)[0])
    for kind in KNeighborsClassifier, SVC, TunedSVC:
        predicted = kind().fit(given, given_labels).predict(given)
        assert np.array_equal(predicted, kind(backend="cpu").fit(table, labels).predict(table))


def test_a_table_on_another_device_is_taken(emulator):
    elsewhere = CudaBackend(device=1).asarray(X)
    kept = ENN().fit_resample(elsewhere, y)[0]
    assert np.array_equal(kept.get(), ENN(backend="cpu").fit_resample(X, y)[0])
    assert SVC(backend="cpu").fit(elsewhere, y).score(elsewhere, y) == SVC().fit(X, y).score(X, y)


STREAMED = {
    "F and L": lambda *table, **on: list(profile(*table, measures=["F1", "L2"], **on).values()),
    "NCNEdit": lambda *table, **on: NCNEdit(k=2, **on).fit(*table).sample_indices_,
    "ReliefF": lambda *table, **on: ReliefF(**on).fit(*table).ranking_,
    "CVCF": lambda *table, **on: CVCF(**on).fit(*table).sample_indices_,
}


@pytest.mark.parametrize("name", STREAMED)
def test_a_table_that_exceeds_the_card_is_worked_on_in_blocks(emulator, name):
    table, labels = separable(500, 200)
    backend, emulator.capacity = CudaBackend(), 8 * table.size - 1
    found, expected = (STREAMED[name](table, labels, backend=on) for on in (backend, "cpu"))
    assert found == pytest.approx(expected)


def test_many_small_classes_are_not_worked_on_launch_by_launch(emulator):
    labels = np.repeat(np.arange(30), np.arange(2, 32))
    profile(rng.normal(size=(len(labels), 3)), labels, measures=["L2"], backend=CudaBackend())
    assert len(emulator.launches) < 200


@pytest.mark.parametrize("job", [gpucx.audit, partial(profile, convention="survey"), train])
def test_only_what_reaches_the_device_counts_as_the_backend_s(emulator, monkeypatch, job):
    charged, idle = clock._counted, []

    @contextmanager
    def watched(on_backend):
        timing, traffic = clock.current_timing(), (emulator.launches, emulator.uploads)
        before = sum(map(len, traffic))
        with charged(on_backend):
            yield
        newly_charged = on_backend and timing.watches and not timing.on_backend
        if newly_charged and sum(map(len, traffic)) == before:
            idle.append([f"{frame.filename}:{frame.lineno}" for frame in extract_stack()[-6:]])

    table, labels, _ = tickets(70)
    table["agent"] = np.char.add("a", (np.arange(70) % 35).astype(str))
    backend, map_blocks = CudaBackend(), CudaBackend.map_blocks
    monkeypatch.setattr(clock, "_counted", watched)
    # A pass over no rows takes no time.
    monkeypatch.setattr(CudaBackend, "map_blocks", lambda *a: map_blocks(*a) if a[2] else [])
    with clock.stopwatch() as watch:
        job(table, labels, backend=backend)
    assert watch.backend_seconds > 0
    assert not idle
