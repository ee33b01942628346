"""Exact nearest neighbours, by brute force.

A float32 matrix product ranks all rows at once. Its rounding depends on the batch, so it only
shortlists the rows that could be among the nearest. Their distances are then computed in
float64 and ties go to the earlier row, which makes the result the same in any batch.

A *table* has a column per row: its values, their sum of squares, then whatever its owner adds.
"""

from collections.abc import Sequence

import numpy as np

from monitor.model.detectors.scorer import Array, Indices, Stored

_KEYS = 131_072  # pairs ranked at once: these stay in the processor's cache
_FOLDS = 8
_FAR = 1e38  # a sum of squares that no row has, and that a matrix product keeps finite


def make_table(rows: Array, k: int) -> Stored:
    """The table of `rows`, less those copies of a row that no search for `k` could need."""
    stored = np.ascontiguousarray(rows, dtype=np.float32)
    whole = stored.view(f"V{stored.strides[0]}").ravel()
    order = np.argsort(whole, kind="stable")
    later = order[k + 1 :]
    stored = np.delete(stored, later[whole[later] == whole[order[: len(later)]]], axis=0)
    return _table(stored)


def nearest(table: Stored, queries: Array, k: int) -> tuple[Array, Indices]:
    """Each query's distances to its k nearest rows, and their columns, nearest first."""
    return _search(table, queries, k, own=False)


def nearest_others(table: Stored, width: int, k: int) -> tuple[Array, Indices]:
    """`nearest` for the table's own rows, each leaving itself out. A lone row has only itself."""
    return _search(table, table[:width].T.astype(np.float64), k, own=table.shape[1] > 1)


def nearest_each(tables: Sequence[Stored], queries: Array, k: int) -> tuple[Array, Stored]:
    """Query i in table i: the distances, and the neighbours' added fields by query."""
    width = queries.shape[1]
    size = max(table.shape[1] for table in tables)
    size += -size % _FOLDS
    stack = np.array([t if t.shape[1] == size else _padded(t, size, width) for t in tables])
    keys = (_probes(queries)[:, None] @ stack[:, : width + 1])[:, 0]
    owner, column = _shortlist(keys, queries, k)
    found = stack.take(owner * stack[0].size + column + size * np.arange(stack.shape[1])[:, None])
    distances, picked = _decide(found[:width], queries, owner, k)
    return distances, found[width + 1 :].take(picked, 1)


def resolution(rows: Array) -> float:
    """The usual gap between distinct rows: a floor for data whose duplicates leave it none."""
    distinct = np.unique(rows.astype(np.float32), axis=0)
    gaps, _ = nearest_others(_table(distinct), rows.shape[1], 1)
    return float(np.median(gaps)) or 1.0


def _table(rows: Stored) -> Stored:
    squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    return np.ascontiguousarray(np.vstack([rows.T, squares]), dtype=np.float32)


def _padded(table: Stored, size: int, width: int) -> Stored:
    """With further columns that are far from everything."""
    padded = np.zeros((len(table), size), dtype=np.float32)
    padded[width] = _FAR
    padded[:, : table.shape[1]] = table
    return padded


def _probes(queries: Array) -> Stored:
    """A probe times a table gives squared distances, less the query's own sum of squares."""
    probes = np.ones((len(queries), queries.shape[1] + 1), dtype=np.float32)
    probes[:, :-1] = -2 * queries
    return probes


def _search(table: Stored, queries: Array, k: int, own: bool) -> tuple[Array, Indices]:
    width, size = queries.shape[1], table.shape[1]
    distances, columns = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.intp)
    probes, step = _probes(queries), max(1, _KEYS // size)
    buffer = np.full((min(step, len(queries)), size + -size % _FOLDS), np.inf, dtype=np.float32)
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        keys = buffer[: len(probes[part])]
        np.matmul(probes[part], table[: width + 1], out=keys[:, :size])
        if own:
            np.fill_diagonal(keys[:, part], np.inf)
        owner, column = _shortlist(keys, queries[part], k)
        distances[part], picked = _decide(table[:width].take(column, 1), queries[part], owner, k)
        columns[part] = column[picked]
    return distances, columns


def _shortlist(keys: Stored, queries: Array, k: int) -> tuple[Indices, Indices]:
    """The pairs of query and column that may be among the k nearest."""
    # The k-th smallest of the minima of groups bounds the k-th smallest key, and costs less.
    many = keys.shape[1] >= 4 * _FOLDS * k
    least = keys.reshape(len(keys), _FOLDS, -1).min(axis=1) if many else keys
    bound = np.partition(least, k - 1, axis=1)[:, k - 1]
    squares = np.einsum("ij,ij->i", queries, queries)
    rounding = 1e-6 * (queries.shape[1] + 3) * (2 * squares + bound) + 1e-30
    within = keys <= (bound + rounding).astype(np.float32)[:, None]
    return np.divmod(within.ravel().nonzero()[0], keys.shape[1])


def _decide(found: Stored, queries: Array, owner: Indices, k: int) -> tuple[Array, Indices]:
    """Each query's k nearest among the shortlist, as distances and places in that list."""
    gaps = queries.T.take(owner, 1)
    gaps -= found
    gaps *= gaps
    squares = gaps.sum(axis=0)
    first = owner.searchsorted(np.arange(len(queries)))
    place = np.arange(len(owner)) - first[owner]
    by_query = np.full((len(queries), place.max() + 1), np.inf)
    by_query[owner, place] = squares
    picked = by_query.argsort(axis=1, kind="stable")[:, :k] + first[:, None]
    return np.sqrt(squares[picked]), picked
