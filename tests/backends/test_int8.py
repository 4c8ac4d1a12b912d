"""The CPU's int8 screen: its instructions, its bound, and the searches that it serves."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_array_equal

from gpucx.backends import CpuBackend
from gpucx.backends.cpu import int8_bounds, screen, screen_costs
from gpucx.backends.cpu.byte_dots import byte_dot_for
from gpucx.backends.cpu.frames import Exact, frame_of
from gpucx.backends.cpu.screen_costs import Pass
from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.test_index import assert_nearest, random_queries

LANES = 16
X86_FEATURES = ["+avx512vnni", "+avxvnni", "+avx512bw,+avx2", "+avx2"]


def dot_module(form):
    """A function that multiplies three vectors in memory, and puts the sums over the first."""
    module, words = ir.Module(), ir.VectorType(ir.IntType(32), LANES)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [words.as_pointer()] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    partial = form.accumulate(builder, *(builder.load(at, align=1) for at in function.args))
    builder.store(form.complete(builder, partial), function.args[0], align=1)
    builder.ret_void()
    return llvm.parse_assembly(str(module))


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "instruction"),
    [
        ("aarch64-linux-gnu", "generic", "+neon,+dotprod", "sdot"),
        ("aarch64-linux-gnu", "neoverse-n1", "+neon", "sdot"),
        ("arm64-apple-darwin", "apple-m1", "", "sdot"),
        ("aarch64-linux-gnu", "cortex-a72", "+neon", "smull"),
        ("x86_64-linux-gnu", "x86-64-v4", "+avx512vnni", "vpdpbusd"),
        ("x86_64-linux-gnu", "x86-64-v3", "+avxvnni", "vpdpbusd"),
        ("x86_64-linux-gnu", "x86-64-v4", "+avx512bw,+avx2", "vpmaddubsw"),
        ("x86_64-linux-gnu", "x86-64-v3", "+avx2", "vpmaddubsw"),
    ],
)
def test_each_processor_gets_its_instruction(triple, cpu, features, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features)
    assert instruction in machine.emit_assembly(dot_module(byte_dot_for(cpu, features)))


def test_every_form_that_runs_here_is_exact_at_its_limits():
    host = llvm.get_host_cpu_features().flatten()
    rng = np.random.default_rng(0)
    for features in ["", "+dotprod", *X86_FEATURES]:
        if features and not set(features.split(",")) <= set(host.split(",")):
            continue
        form = byte_dot_for("generic", features)
        machine = llvm.Target.from_default_triple().create_target_machine(features=host)
        engine = llvm.create_mcjit_compiler(dot_module(form), machine)
        engine.finalize_object()
        dot = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address("dot"))
        for _ in range(50):
            a, b = rng.choice([-form.levels, form.levels, 1], (2, LANES, 4))
            sums = np.zeros(LANES, np.int32)
            first, second = (a + form.offset).astype(np.uint8), b.astype(np.int8)
            dot(sums.ctypes.data, first.ctypes.data, second.ctypes.data)
            assert_array_equal(sums, np.vecdot(a + form.offset, b))


def bounds_and_sums(X, points):
    """The compiled bound of every point and row, and the bar that each must be below."""
    frame = frame_of(X, Terms.of(EUCLIDEAN, X.shape[1]), 1)
    bounds = int8_bounds.Int8Bounds(frame, Exact(X, np.arange(len(X))), 1)
    pairing = bounds.pair_with(Exact(points, np.arange(len(points))))
    open_bars = np.full(len(points), np.inf, np.float32)
    lists = screen.new_shortlists(pairing, Queries(points=points), open_bars, len(X))
    screen._scan_queries(pairing, lists, X.shape[1], 1)
    keys = lists.keys[:, : len(X)]
    found = np.empty(keys.shape, np.float32)
    np.put_along_axis(found, keys & 2**32 - 1, (keys >> 32).astype(np.int32).view(np.float32), 1)
    return found, frame.bars(oracles.sums(points, X))


def table(kind, rows, columns, seed):
    rng = np.random.default_rng(seed)
    match kind:
        case "signs":  # every code at its limit, which would saturate or overflow a short sum
            return rng.choice([-1.0, 1.0], (rows, 1)) * np.where(
                rng.random((rows, columns)) < 0.02, -1, 1
            )
        case "wild rows":
            return rng.normal(size=(rows, columns)) * 10.0 ** rng.integers(-25, 3, (rows, 1))
        case "wild columns":
            return rng.normal(size=(rows, columns)) * 10.0 ** rng.integers(-6, 6, columns)
        case "heavy tails":
            return rng.standard_cauchy(size=(rows, columns))
    return oracles.awkward(kind, rows, columns, seed)


KINDS = [*oracles.KINDS, "signs", "wild rows", "wild columns", "heavy tails"]


@pytest.mark.parametrize("kind", KINDS)
def test_no_bound_reaches_its_sum(kind):
    for seed, columns in enumerate([1, 2, 3, 7, 32, 33, 130, 1000]):
        X = table(kind, 96, columns, seed)
        bounds, bars = bounds_and_sums(X, np.r_[X, X[:32] / 2 + X[32:64] / 2, -X[:32]])
        assert (bounds < bars).all()


@pytest.mark.parametrize("tangent", [0.01, 0.03, 0.1])
def test_the_bound_holds_and_is_reached_in_the_worst_case(tangent, monkeypatch):
    """Both rows are rounded straight away from each other, by almost half a step in each column."""
    monkeypatch.setattr(int8_bounds, "_tangent_for", lambda _: tangent)
    levels = BYTE_DOT.levels
    gaps = np.arange(1, 60)
    X = np.zeros((2 * len(gaps) + 1, 4))  # the zeros hold the centre at 0
    X[: len(gaps)] = np.c_[np.full(len(gaps), levels), np.tile(gaps[:, None] - 0.4999, 3)]
    points = np.array([[levels, *[-code + 0.4999] * 3] for code in (1, 50)])
    bounds, bars = (part[:, : len(gaps)] for part in bounds_and_sums(X, points))
    assert (bounds < bars).all()
    assert (bounds / bars).max() > 0.9995


@pytest.fixture
def int8_passes(monkeypatch):
    """Make the screen use int8 alone, and list how many queries each pass leaves unproven."""
    unproven, fill = [], screen.Screen.fill_heaps

    def recorded(*arguments):
        heaps, rest = fill(*arguments)
        unproven.append(len(rest))
        return heaps, rest

    def plan(_, queries, k, limits, self_join):
        return [Pass("int8", k + 9), Pass("int8", 2 * k + 64)]

    monkeypatch.setattr(screen.Screen, "plan", plan)
    monkeypatch.setattr(screen.Screen, "fill_heaps", recorded)
    return unproven


@pytest.mark.parametrize("kind", KINDS)
def test_searches_are_exact(kind, int8_passes):
    rng = np.random.default_rng(1)
    X = table(kind, 801, 67, 1)
    index, everyone = CpuBackend(threads=3).index(X, EUCLIDEAN), np.arange(len(X))
    assert_nearest(index, X, Queries(everyone), 5, EUCLIDEAN)
    assert int8_passes
    if kind in {"normal", "offset", "constant", "tiny", "huge"}:
        assert int8_passes[0] < len(X) / 20
    groups = np.sort(rng.integers(3, size=len(X)))
    assert_nearest(index, X, Queries(everyone, mask=GroupMask(groups, groups, False)), 2, EUCLIDEAN)
    for queries in list(random_queries(rng, X, 401))[1:5]:
        sums = oracles.nearest(oracles.visible_sums(X, queries, EUCLIDEAN), 5)[0]
        limits = sums[np.arange(401), rng.integers(5, size=401)]  # each is met exactly
        assert_nearest(index, X, queries, 3, EUCLIDEAN, limits)


def test_queries_too_far_out_for_the_bound(int8_passes):
    rng = np.random.default_rng(2)
    X = oracles.awkward("normal", 1000, 50)
    points = rng.normal(size=(500, 50)) * rng.choice([0, 1e-40, 1, 1e12, 1e20, 1e150], (500, 1))
    assert_nearest(CpuBackend().index(X, EUCLIDEAN), X, Queries(points=points), 3, EUCLIDEAN)
    assert 0 < int8_passes[0] < 500


@pytest.fixture
def fast_int8(monkeypatch):
    """Plan as on a processor with VNNI, whichever this is."""
    monkeypatch.setattr(screen_costs, "BYTE_DOT", BYTE_DOT._replace(speedup=4))


def first_pass(X, metric=EUCLIDEAN):
    queries = Queries(np.arange(len(X)))
    return screen.Screen(X, Terms.of(metric, X.shape[1]), 1).plan(queries, 5, None, True)[0]


@pytest.mark.usefixtures("fast_int8")
def test_int8_is_chosen_only_where_it_holds_and_pays():
    X = oracles.awkward("normal", 10_000, 100)
    assert first_pass(X).kind == "int8"
    assert first_pass(X[:2000]).kind == "float32"
    assert first_pass(X, MANHATTAN).kind == "float32"
    assert first_pass(X, EUCLIDEAN.with_nominal(1)).kind == "float32"
    assert first_pass(X * np.r_[1000, np.ones(99)]).kind == "float32"


def test_ties_get_a_longer_shortlist():
    X = oracles.awkward("normal", 10_000, 100)
    assert first_pass(X, MANHATTAN).depth == 8
    assert first_pass((X > 1.3).astype(float), MANHATTAN).depth > 8


@pytest.mark.usefixtures("fast_int8")
def test_rows_too_crowded_for_int8_fall_back_to_float32(monkeypatch):
    X = oracles.awkward("normal", 8000, 150)
    X[:250] = X[0] + 0.02 * X[250:500]
    kinds, fill = [], screen.Screen.fill_heaps
    monkeypatch.setattr(screen.Screen, "fill_heaps", lambda *a: kinds.append(a[4].kind) or fill(*a))
    found = CpuBackend().index(X, EUCLIDEAN).nearest(Queries(np.arange(len(X))), 4)
    assert kinds == ["int8", "int8", "float32"]
    expected = oracles.nearest(oracles.visible_sums(X, Queries(np.arange(400)), EUCLIDEAN), 4)
    assert_array_equal(found.sums[:400], expected[0])
    assert_array_equal(found.indices[:400], expected[1])
