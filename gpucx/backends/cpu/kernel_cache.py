"""Lines of a kernel matrix, each stored from the moment that computing it again would cost more."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import spans
from gpucx.backends.cpu import products
from gpucx.backends.cpu.tiles import new_tile
from gpucx.backends.formulas import Formula, Kind
from gpucx.backends.jit import tight_loop
from gpucx.backends.protocol import Combinations, Floats, Indices
from gpucx.backends.threads import one_blas_thread, parallel

# Nanoseconds for one value in float32; float64 takes twice as long. Storing pays for fresh pages.
_COLUMN_COST, _EXP_COST, _POWER_COST, _FETCH_COST, _STORE_COST = 0.022, 0.85, 0.85, 1.25, 7
_USUAL_BYTES, _PATIENCE = 1.3e9, 6  # beyond that size, a line is stored only when long overdue
_LEAST_ROWS = 1024  # a smaller matrix is solved in a round or two


class KernelCache:
    """Row r has the line ``lines[places[r]]`` if that place is below `count`."""

    def __init__(self, rows: NDArray, formula: Formula, threads: int, budget: int) -> None:
        self._rows, self._formula, self._threads = rows, formula, threads
        size, columns = rows.shape
        self._capacity = min(size, int((budget / 2 - rows.nbytes) // (size * rows.itemsize)))
        cost = _COLUMN_COST * columns
        cost += sum(_EXP_COST + _POWER_COST * (term.r != 2) for term in formula.terms)
        pays = cost > 2 * _FETCH_COST and size >= _LEAST_ROWS
        self._price = size * (cost / 2 + _STORE_COST) / (cost - _FETCH_COST) if pays else np.inf
        self._share = 0.0  # the most of a line that one problem has asked for
        self._uses = np.zeros(size)  # how many of each line's values have been asked for
        self.lines, self.places, self.count = np.empty((0, size), rows.dtype), np.arange(size), 0

    def note(self, asked: Combinations) -> None:
        """Store the lines that have paid for themselves, counting this use."""
        if self._price == np.inf or self.count >= self._capacity:
            return
        each = np.repeat(np.diff(asked.target_offsets), np.diff(asked.source_offsets))
        np.add.at(self._uses, asked.sources, each)
        rows = np.unique(asked.sources[self.places[asked.sources] >= self.count])
        # Of many classes, a pair reads a small share of each line, which is worth less memory.
        self._share = share = max(self._share, each.max(initial=1) / len(self._rows))
        usual = np.arange(len(rows)) + self.count < share * _USUAL_BYTES / self._rows[:, 0].nbytes
        due = rows[self._uses[rows] >= np.where(usual, 1, _PATIENCE / share) * self._price]
        due = due[: self._capacity - self.count]
        for part in spans(len(due), products.SIDE):
            self._store(due[part])

    def add_whole_lines(self, asked: Combinations, result: Floats) -> Combinations:
        """Serve the problems that want much of each line, and return the rest.

        The sources are places. Reading a whole line in order beats picking an eighth of it.
        """
        size, counts = len(self._rows), np.diff(asked.source_offsets)
        dense = (np.diff(asked.target_offsets) > size / 8) & (counts > 0)
        problems = np.flatnonzero(dense)
        totals = np.zeros((len(problems), size))

        def add(task: tuple[int, slice]) -> None:
            own = slice(*asked.source_offsets[problems[task[0]] :][:2])
            sources, weights = asked.sources[own], asked.weights[own]
            _add_lines(self.lines, sources, weights, task[1].start, totals[task])

        parts = spans(size, max(4096, size * len(problems) // self._threads + 1))
        tasks = list(product(range(len(problems)), parts))
        parallel(add, tasks, self._threads, "Updating the gradient")
        for problem, total in zip(problems, totals, strict=True):
            wanted = slice(*asked.target_offsets[problem : problem + 2])
            result[wanted] += total[asked.targets[wanted]]
        return asked.among(np.repeat(~dense, counts))

    def fill_square(self, rows: Indices, stored: Indices, K: Floats) -> None:
        """Fill the lines of a working set's square whose rows, ``rows[stored]``, have a line."""

        def fill(part: slice) -> None:
            _pick(self.lines, self.places[rows[stored[part]]], rows, stored[part], K)

        parallel(fill, spans(len(stored), 128), self._threads, "Solving")

    def _store(self, rows: Indices) -> None:
        """The matrix is symmetric, so only their values with rows that have no line are new."""
        if not self.count:
            self._start()
        new = slice(self.count, self.count + len(rows))
        self._move(rows, new)
        stored = np.flatnonzero(self.places < new.start)

        def copy(part: slice) -> None:
            _mirror(self.lines, self.places, stored[part], rows)

        def compute(later: slice) -> None:
            part = slice(new.start + later.start, new.start + later.stop)
            tile = new_tile(self._formula, 1, self._rows.dtype)
            values = products.between(tile, self._side(new), self._side(part))
            _place(np.ascontiguousarray(values), self._order[part], self.lines[new])

        size = min(products.SIDE**2 // len(rows), 4096)
        with one_blas_thread():
            for job, count in (compute, len(self._rows) - new.start), (copy, len(stored)):
                parallel(job, spans(count, size), self._threads, "Storing kernel values")
        self.count = new.stop

    def _start(self) -> None:
        """Untouched lines take no memory. Rows are kept in their lines' order, to be multiplied."""
        self.lines = np.empty((self._capacity, len(self._rows)), self._rows.dtype)
        centre = 0 if self._formula.kind == Kind.DOT else self._rows.mean(axis=0)
        self._order, self._centred = np.arange(len(self._rows)), self._rows - centre
        self._norms = np.vecdot(self._centred, self._centred)

    def _move(self, rows: Indices, new: slice) -> None:
        """Put these rows in those places, and the rows that were there in theirs."""
        old = self.places[rows]
        evicted = np.setdiff1d(np.arange(new.start, new.stop), old, assume_unique=True)
        targets = np.append(np.arange(new.start, new.stop), old[old >= new.stop])
        for array in self._order, self._centred, self._norms:
            array[targets] = array[np.append(old, evicted)]
        self.places[self._order[targets]] = targets

    def _side(self, part: slice) -> products.Side:
        return products.Side(self._rows, self._order[part], self._centred[part], self._norms[part])


@tight_loop
def _add_lines(
    lines: NDArray, places: Indices, weights: Floats, first: int, totals: Floats
) -> None:
    whole = len(places) // 4 * 4
    for at in range(0, whole, 4):
        a, b = lines[places[at], first:], lines[places[at + 1], first:]
        c, d = lines[places[at + 2], first:], lines[places[at + 3], first:]
        wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for column in range(len(totals)):
            totals[column] += wa * a[column] + wb * b[column] + (wc * c[column] + wd * d[column])
    for at in range(whole, len(places)):
        line, weight = lines[places[at], first:], weights[at]
        for column in range(len(totals)):
            totals[column] += weight * line[column]


@tight_loop
def _pick(lines: NDArray, places: Indices, columns: Indices, targets: Indices, K: Floats) -> None:
    for at, place in enumerate(places):
        line, out = lines[place], K[targets[at]]
        for position, column in enumerate(columns):
            out[position] = line[np.uintp(column)]


@tight_loop
def _place(values: NDArray, columns: Indices, lines: NDArray) -> None:
    for line in range(len(lines)):
        for at, column in enumerate(columns):
            lines[line, np.uintp(column)] = values[line, at]


@tight_loop
def _mirror(lines: NDArray, places: Indices, stored: Indices, rows: Indices) -> None:
    """Copy to the lines of `rows` what those of `stored` hold for them. Both lists ascend."""
    for first in range(0, len(stored), 16):
        for row in rows:
            line = lines[places[row]]
            for other in stored[first : first + 16]:
                line[np.uintp(other)] = lines[np.uintp(places[other]), np.uintp(row)]
