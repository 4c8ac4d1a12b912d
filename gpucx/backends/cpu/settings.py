"""The numbers that tune the CPU backend's speed.

They choose between methods that give the same answer, and set the size of each thread's tasks.
Neighbours and counts never depend on them. Sums and kernel values depend on them only through
rounding, and an SVM only within its solver's tolerance. Numbers that are compiled into a Numba loop
cannot be changed at run time, so they stay beside that loop.
"""

from dataclasses import dataclass
from typing import Literal

from gpucx.backends.cpu.simd import BYTE_DOT
from gpucx.backends.jit import WIDTH
from gpucx.backends.threads import TASK_WORK

BoundKind = Literal["float32", "sketched", "int8"]  # the lower bounds that a screen can use

# Narrower vectors slow the multiply-adds but not memory, so waiting on memory counts for less.
_MEMORY_WEIGHT = 1.0 if WIDTH == 32 else 0.6


@dataclass(frozen=True)
class CpuSettings:
    """The tuning numbers that a `CpuBackend` holds.

    *Work* counts multiply-adds. A tuple of two numbers is a (minimum, maximum) range. Costs and
    times were measured on a Zen 5. The *screen* is the brute-force search of screen.py, which
    shortlists rows by lower bounds on their distance. It may first filter pairs by *sketches*, the
    rows' projections on a few principal directions: short *coarse* ones, then longer *fine* ones.
    """

    # Task sizes. A task must outlast the cost of handing it to a thread, yet end soon after Ctrl-C.
    task_work: int = TASK_WORK
    task_values: int = 2**17  # matrix entries that one task converts or sorts, so they stay cached
    quantize_task_values: int = 2**16  # fewer, as rounding to int8 makes several temporary arrays
    island_block_values: int = 2**19
    rerank_task_values: int = 2**21
    bit_packing_task_rows: int = 2**19  # rows times blocks of bit planes
    smo_task_values: int = 2**18  # kernel values of the working sets that one task solves
    min_gradient_task_work: int = 2**22
    tree_task_rows: int = 2**15
    max_self_join_block_rows: int = 4096
    forest_batch_rows: int = 64  # that descend a tree together, so that their loads overlap

    # Lazy rows up to this size are computed once and stored, which is faster than recomputing them.
    max_stored_row_bytes: int = 2**28

    # The k-d tree or the screen (index.py).
    min_screen_columns: int = 7  # with fewer, the tree always wins
    min_screen_work: float = 2e7  # a smaller search does not repay preparing the screen
    max_screen_k: int = 128  # each insertion into a shortlist takes time linear in k
    min_screen_rows_per_neighbor: int = 64  # with fewer, too many rows enter each shortlist
    tree_term_cost: float = 6  # a float64 subtract, square and add, in float32 multiply-adds
    tree_trial_queries: int = 16  # times the squared column count, to repay trying the tree

    # The nearest rows that are tried first as blockers of a proximity graph's edges (proximity.py).
    proximity_neighbors: int = 32

    # Far-apart clusters that are searched separately (islands.py).
    min_island_rows: int = 4096  # in the table
    min_island_queries: int = 512  # fewer do not repay looking for islands
    island_sample_share: float = 1 / 32  # of the rows, in which islands are looked for
    island_sample_rows: tuple[int, int] = 128, 512
    island_probes: int = 8  # sampled rows whose distances are checked for a gap
    island_separation: float = 4  # the ratio of successive distances that counts as a gap
    max_islands: int = 64
    max_island_pair_share: float = 0.75  # if more pairs lie within islands, little work is saved

    # Projections of wide rows on their principal directions (sketches.py).
    min_sketch_rows: int = 4000  # a smaller or narrower table does not repay sketching
    min_sketch_columns: int = 160
    sketch_sample_rows: int = 1024  # from which the directions are estimated
    min_sketch_variance: float = 0.6  # the explained share below which sketches rule out few pairs
    coarse_sketch_share: float = 1 / 48  # of the columns
    coarse_sketch_columns: tuple[int, int] = 8, 16
    fine_sketch_share: float = 1 / 6
    fine_sketch_columns: tuple[int, int] = 24, 128

    # The t of int8_bounds.py. A smaller one gains little, and ruins the bounds of any row that
    # rounds badly.
    int8_tangent_range: tuple[float, float] = 2.0**-8, 0.5

    # Choosing a screen's bound and its shortlist length from trial queries (screen.py).
    forced_bound: BoundKind | None = None  # skips the choice, to test or time a bound that applies
    trial_queries: int = 32
    min_queries_to_choose_bound: int = 256  # with fewer, the trial is a large part of the search
    min_queries_to_choose_list_size: int = 2048
    min_work_to_choose_list_size: float = 2e9
    min_int8_work: float = 2e9  # a smaller search does not repay compiling the int8 loop
    int8_pilot_stride: int = 16  # int8 is first tried on one row in so many
    # The rows beyond k that pass the int8 bound: how many times more in the table than that sample.
    int8_pilot_crowding: int = 2

    # The time that each step of a screen takes, in float32 multiply-adds (screen_costs.py).
    int8_speedup: float = BYTE_DOT.speedup
    float32_pair_cost: float = 3  # finishing one pair's bound and comparing it
    int8_pair_cost: float = 5
    insertion_cost: float = 2200  # into a shortlist, with its mispredicted branches
    retry_cost: float = 40_000  # setting up and reading one query's longer shortlist
    # These are for one value of a row.
    exact_sum_cost: float = 120 * _MEMORY_WEIGHT  # fetching it and adding its term in order
    refinement_cost: float = 5 * _MEMORY_WEIGHT  # in a single pair's product, outside any panel
    float32_setup_cost: float = 150 * _MEMORY_WEIGHT
    int8_setup_cost: float = 350 * _MEMORY_WEIGHT
    sketch_setup_cost: float = 700 * _MEMORY_WEIGHT
    # What is assumed of a table before any trial.
    fine_tile_share: float = 1 / 3  # the share of blocks of pairs that pass the coarse sketches
    refinements_per_insertion: float = 5  # pairs that pass the fine sketches, per row shortlisted
    int8_candidates_per_neighbor: tuple[float, ...] = 1, 1.5, 2.5  # for three typical queries

    # Distances and kernel values from BLAS products (products.py). Tiles win on smaller blocks.
    min_product_columns: int = 96
    min_product_rows: int = 48
    product_block_rows: int = 512  # on each side of a block

    # The SVM solver (gram.py, kernel_cache.py).
    working_set_size: int = 512  # its kernel values, 2 MB, stay in the processor's cache
    min_kernel_cache_rows: int = 1024  # a smaller problem is solved in a round or two
    # Once the cache is this large, a kernel row needs so many times more use before it is stored.
    kernel_cache_soft_bytes: float = 1.3e9
    kernel_cache_overflow_factor: float = 6
    min_whole_row_share: float = 0.75  # if so much of a kernel row is needed, all of it is computed
    # Nanoseconds for one kernel value in float32. In float64 each takes twice as long.
    kernel_column_time: float = 0.022  # for each column of the rows
    kernel_exp_time: float = 0.85  # for each term of the kernel
    kernel_power_time: float = 0.85  # for each term with r other than 2
    kernel_read_time: float = 1.25
    kernel_store_time: float = 4  # mostly the page faults of fresh memory


DEFAULT_SETTINGS = CpuSettings()
