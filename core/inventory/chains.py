"""Puts linked items in order, without a Python loop."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arithmetic import NONE, starts_of
from .graph import connected_groups


def chains(following: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orders items that each name the one `following` them, or NONE, into open and closed chains.

    A closed chain starts at its lowest key. Returns the items, chain after chain, and the length of each chain.

    >>> order, lengths = chains(np.array([2, NONE, 0, 1]), keys=np.array([9, 8, 7, 6]))
    >>> order.tolist(), lengths.tolist()
    ([2, 0, 3, 1], [2, 2])
    """
    count = len(following)
    linked = np.flatnonzero(following != NONE)
    chain_count, chain_of = connected_groups(count, linked, following[linked])
    previous = np.full(count, NONE)
    previous[following[linked]] = linked

    # The first item of an open chain comes before every key.
    ranks = np.where(previous == NONE, -1, keys)
    lengths = np.bincount(chain_of, minlength=chain_count)
    lowest = np.minimum.reduceat(ranks[np.argsort(chain_of, kind="stable")], starts_of(lengths))
    heads = np.flatnonzero(ranks == lowest.take(chain_of))
    heads = heads[np.argsort(chain_of[heads])]
    tails = previous[heads]
    open_tails = np.flatnonzero(following == NONE)
    tails[chain_of[open_tails]] = open_tails

    # With each tail linked to the next head, all the items form one path, which scipy walks.
    path = following.copy()
    path[tails] = np.roll(heads, -1)
    links = sparse.csr_matrix((np.ones(count), path, np.arange(count + 1)), shape=(count, count))
    return csgraph.breadth_first_order(links, heads[0], return_predecessors=False), lengths
