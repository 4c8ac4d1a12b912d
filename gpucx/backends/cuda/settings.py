"""The tunable numbers of the CUDA backend."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CudaSettings:
    """Thresholds, sample sizes and cost estimates. They change a job's speed, not its result.

    The exception is an SVM, which may stop at another point within its tolerance. Costs are
    estimates in float32 instructions. Sizes that the kernels are compiled with are not settings;
    they stand beside the code that launches those kernels.

    A *panel* is 128 rows, and a *tile* is the queries that one thread block compares with them.
    """

    # Memory.
    free_memory_share: float = 0.8  # that one call may use, unless the user gives a budget
    min_retry_budget: int = 2**16  # bytes; a step that runs out of memory with this little fails
    # An array that is processed in many small pieces is left to the CPU, because launching the
    # kernels would take longer than the work.
    max_small_pieces: int = 50
    min_piece_bytes: int = 2**20

    # The size of a launch, per multiprocessor. One starts 64 or 128 instructions a cycle, so this
    # many take tenths of a second: too short to trip a display's watchdog or to delay Ctrl-C.
    launch_instructions: float = 2e10
    # Four waves of two blocks, so that a partly filled last wave wastes little.
    blocks_per_multiprocessor: int = 8

    # All searches.
    max_batch_queries: int = 2**24
    planned_tiles_per_multiprocessor: int = 16  # of queries, whose panels are listed at one time
    screen_sample_rows: int = 64  # from which the rows' centre and scale are estimated
    # A smaller search would be over before the tensor cores had passed their self-test.
    min_tensor_multiply_adds: float = 2**32
    proximity_neighbors: int = 32  # that are tried first, to rule out a proximity graph's edges

    # Pruning by a k-d tree (tree.py). A smaller search would be over before the tree was built.
    min_tree_queries: int = 2**13
    min_tree_rows: int = 2**16
    # A group mask may exclude all rows near a query, so its first limit on the distance also comes
    # from one panel in this many.
    masked_sample_one_in: int = 128

    # Pruning by principal directions (sketches.py). Even if nothing is pruned, from these sizes it
    # adds little work: an eighth to compare 64 directions, and an eighth to search the 4,096 rows
    # around each query first.
    min_sketch_columns: int = 512
    min_sketch_rows: int = 2**15
    # Per multiprocessor. A smaller search would not repay finding the directions on the host.
    min_sketch_multiply_adds: float = 2**36
    sketch_sample_rows: int = 4096  # from which the directions are found

    # Searches of all rows against themselves that compute each pair once (symmetric.py). That pays
    # only on wide rows, and only if a tree would leave this share of the panels to visit.
    min_symmetric_columns: int = 256
    min_symmetric_visit_share: float = 0.8
    visit_share_tiles: int = 16  # of queries, on which that share is measured
    # The limits on the distance come from one panel in this many, so a row gets about 8 k
    # candidates. Its inbox has room for twice that, and more because the count varies at small k.
    symmetric_sample_one_in: int = 8
    inbox_slots_per_neighbor: int = 16
    spare_inbox_slots: int = 96

    # The spot check of a neighbour search (recheck.py).
    min_queries_to_recheck: int = 2**13  # with fewer, the check would cost as much as the search
    rechecked_queries: int = 4
    max_recheck_block_values: int = 2**22  # the rows may be on the host, outside the GPU's budget
    recheck_tolerance: float = 1e-9  # relative; the check adds a sum's terms in another order

    # The SVM. An SMO step waits on memory for a microsecond or two, or for ten where float64 is
    # slow. This many steps keep a launch far from a display's watchdog.
    max_smo_steps: int = 2**14
    stored_value_cost: int = 150  # the time to read or to write one value of a stored kernel matrix
    grpf_term_cost: int = 150  # a logarithm and two exponentials

    # Contingency tables: the cost of one row, by each of the methods in contingency.cu.
    plane_pair_cost: float = 8 / 32  # per pair of bins; a population count costs 8, for 32 rows
    shared_table_cost: float = 24  # per pair of columns
    hashed_table_cost: float = 2000
    max_planes_per_column: int = 256

    # Boosted trees.
    tree_node_cost: int = 200  # four loads, each of which waits for the last


DEFAULT_SETTINGS = CudaSettings()
