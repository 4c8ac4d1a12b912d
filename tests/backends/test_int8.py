"""The CPU's int8 screen: its instructions, its bound, and the searches that it serves."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_array_equal

from gpucx.backends.cpu import int8_bounds, screen
from gpucx.backends.cpu.byte_dots import choose_byte_dot
from gpucx.backends.cpu.float32_rows import RowSubset, fit_scaling
from gpucx.backends.cpu.settings import DEFAULT_SETTINGS, CpuSettings
from gpucx.backends.cpu.shortlists import new_shortlists
from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.cpu.sums import Terms
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cpu_helpers import recorded_passes, tuned_backend
from tests.backends.test_index import assert_nearest, random_queries

LANES = 16
X86_FEATURES = ["+avx512vnni", "+avxvnni", "+avx512bw,+avx2", "+avx2"]
VNNI_SPEEDUP = 4  # to plan as on a processor with VNNI, whichever this is


def dot_module(form):
    """A function that multiplies three vectors in memory, and puts the sums over the first."""
    module = ir.Module()
    words = ir.VectorType(ir.IntType(32), LANES)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [words.as_pointer()] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    partial = form.accumulate(builder, *(builder.load(at, align=1) for at in function.args))
    builder.store(form.finish(builder, partial), function.args[0], align=1)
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
    assert instruction in machine.emit_assembly(dot_module(choose_byte_dot(cpu, features)))


def test_every_form_that_runs_here_is_exact_at_its_limits():
    host = llvm.get_host_cpu_features().flatten()
    rng = np.random.default_rng(0)
    for features in ["", "+dotprod", *X86_FEATURES]:
        if features and not set(features.split(",")) <= set(host.split(",")):
            continue
        form = choose_byte_dot("generic", features)
        machine = llvm.Target.from_default_triple().create_target_machine(features=host)
        engine = llvm.create_mcjit_compiler(dot_module(form), machine)
        engine.finalize_object()
        dot = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address("dot"))
        for _ in range(50):
            a, b = rng.choice([-form.max_code, form.max_code, 1], (2, LANES, 4))
            sums = np.zeros(LANES, np.int32)
            first, second = (a + form.offset).astype(np.uint8), b.astype(np.int8)
            dot(sums.ctypes.data, first.ctypes.data, second.ctypes.data)
            assert_array_equal(sums, np.vecdot(a + form.offset, b))


def bounds_and_thresholds(X, points, settings=DEFAULT_SETTINGS):
    """The compiled bound of every point and row, and the threshold that each must be below."""
    scaling = fit_scaling(X, Terms.from_metric(EUCLIDEAN, X.shape[1]), 1)
    bounds = int8_bounds.Int8Bounds(scaling, RowSubset(X, np.arange(len(X))), 1, settings)
    scanner = bounds.scanner(RowSubset(points, np.arange(len(points))))
    accept_all = np.full(len(points), np.inf, np.float32)
    lists = new_shortlists(scanner, Queries(points=points), accept_all, len(X))
    screen.scan_queries(scanner, lists, X.shape[1], 1, settings)
    keys = lists.keys[:, : len(X)]
    found = np.empty(keys.shape, np.float32)
    np.put_along_axis(found, keys & 2**32 - 1, (keys >> 32).astype(np.int32).view(np.float32), 1)
    return found, scaling.thresholds(oracles.sums(points, X))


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
        bounds, thresholds = bounds_and_thresholds(X, np.r_[X, X[:32] / 2 + X[32:64] / 2, -X[:32]])
        assert (bounds < thresholds).all()


@pytest.mark.parametrize("tangent", [0.01, 0.03, 0.1])
def test_the_bound_holds_and_is_reached_in_the_worst_case(tangent):
    """Both rows are rounded straight away from each other, by almost half a step in each column."""
    settings = CpuSettings(int8_tangent_range=(tangent, tangent))
    max_code = BYTE_DOT.max_code
    gaps = np.arange(1, 60)
    X = np.zeros((2 * len(gaps) + 1, 4))  # the zeros hold the centre at 0
    X[: len(gaps)] = np.c_[np.full(len(gaps), max_code), np.tile(gaps[:, None] - 0.4999, 3)]
    points = np.array([[max_code, *[-code + 0.4999] * 3] for code in (1, 50)])
    bounds, thresholds = (
        part[:, : len(gaps)] for part in bounds_and_thresholds(X, points, settings)
    )
    assert (bounds < thresholds).all()
    assert (bounds / thresholds).max() > 0.9995


@pytest.mark.parametrize("kind", KINDS)
def test_searches_are_exact(kind):
    rng = np.random.default_rng(1)
    X = table(kind, 801, 67, 1)
    index = tuned_backend(threads=3, forced_bound="int8").index(X, EUCLIDEAN)
    everyone = np.arange(len(X))
    with recorded_passes() as passes:
        assert_nearest(index, X, Queries(everyone), 5, EUCLIDEAN)
    assert passes[0].kind == "int8"
    if kind in {"normal", "offset", "constant", "tiny", "huge"}:
        assert passes[0].n_unproven < len(X) / 20
    groups = np.sort(rng.integers(3, size=len(X)))
    assert_nearest(index, X, Queries(everyone, mask=GroupMask(groups, groups, False)), 2, EUCLIDEAN)
    for queries in list(random_queries(rng, X, 401))[1:5]:
        sums = oracles.nearest(oracles.visible_sums(X, queries, EUCLIDEAN), 5)[0]
        limits = sums[np.arange(401), rng.integers(5, size=401)]  # each is met exactly
        assert_nearest(index, X, queries, 3, EUCLIDEAN, limits)


def test_queries_too_far_out_for_the_bound():
    rng = np.random.default_rng(2)
    X = oracles.awkward("normal", 1000, 50)
    points = rng.normal(size=(500, 50)) * rng.choice([0, 1e-40, 1, 1e12, 1e20, 1e150], (500, 1))
    index = tuned_backend(forced_bound="int8").index(X, EUCLIDEAN)
    with recorded_passes() as passes:
        assert_nearest(index, X, Queries(points=points), 3, EUCLIDEAN)
    assert 0 < passes[0].n_unproven < 500


def first_pass(X, metric=EUCLIDEAN):
    settings = CpuSettings(int8_speedup=VNNI_SPEEDUP)
    planner = screen.Screen(X, Terms.from_metric(metric, X.shape[1]), 1, settings)
    return planner.plan(Queries(np.arange(len(X))), 5, None, True)[0]


def test_int8_is_chosen_only_where_it_holds_and_pays():
    X = oracles.awkward("normal", 10_000, 100)
    assert first_pass(X).kind == "int8"
    assert first_pass(X[:2000]).kind == "float32"
    assert first_pass(X, MANHATTAN).kind == "float32"
    assert first_pass(X, EUCLIDEAN.with_nominal(1)).kind == "float32"
    assert first_pass(X * np.r_[1000, np.ones(99)]).kind == "float32"


def test_ties_get_a_longer_shortlist():
    X = oracles.awkward("normal", 10_000, 100)
    assert first_pass(X, MANHATTAN).list_size == 8
    assert first_pass((X > 1.3).astype(float), MANHATTAN).list_size > 8


def test_rows_too_crowded_for_int8_fall_back_to_float32():
    X = oracles.awkward("normal", 8000, 150)
    X[:250] = X[0] + 0.02 * X[250:500]
    index = tuned_backend(int8_speedup=VNNI_SPEEDUP).index(X, EUCLIDEAN)
    with recorded_passes() as passes:
        found = index.nearest(Queries(np.arange(len(X))), 4)
    assert [each.kind for each in passes] == ["int8", "int8", "float32"]
    expected = oracles.nearest(oracles.visible_sums(X, Queries(np.arange(400)), EUCLIDEAN), 4)
    assert_array_equal(found.sums[:400], expected[0])
    assert_array_equal(found.indices[:400], expected[1])
