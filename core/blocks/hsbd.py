"""The histogram semantic-based distance (Kurtz et al. 2012), as a Manhattan distance on an embedding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TIE = 1e-9


@dataclass(frozen=True)
class Node:
    classes: tuple[int, ...]
    height: float
    children: tuple[int, ...]  # indices of earlier nodes


@dataclass(frozen=True)
class Dendrogram:
    """The leaves come first, in class order, and the root last."""

    nodes: list[Node]

    @classmethod
    def of(cls, dissimilarity: np.ndarray) -> Dendrogram:
        """By average linkage. Of tied pairs, the one with the lowest classes joins first."""
        count = len(dissimilarity)
        nodes = [Node((index,), 0.0, ()) for index in range(count)]
        # A group lives in the row of its lowest class.
        distances, node_of = np.array(dissimilarity, float), list(range(count))
        np.fill_diagonal(distances, np.inf)
        for _ in range(count - 1):
            first, second = divmod(int(np.argmax(distances <= distances.min() + TIE)), count)
            height = float(distances[first, second])
            # Merges whose heights agree form one stage.
            height = nodes[-1].height if height - nodes[-1].height <= TIE else height
            a, b = nodes[node_of[first]].classes, nodes[node_of[second]].classes
            nodes.append(Node(tuple(sorted(a + b)), height, (node_of[first], node_of[second])))
            node_of[first] = len(nodes) - 1
            distances[first] = distances[:, first] = (len(a) * distances[first] + len(b) * distances[second]) / len(
                a + b
            )
            distances[second] = distances[:, second] = np.inf
        return cls(nodes)

    @property
    def stage_heights(self) -> list[float]:
        return sorted({node.height for node in self.nodes})

    def embedding(self, classes: Sequence[int]) -> np.ndarray:
        """E, with a row for each of `classes`, such that HSBD(a, b) is the sum of |aE - bE|."""
        weights: dict[tuple[bool, ...], float] = {}
        for parent in self.nodes:
            for child in (self.nodes[index] for index in parent.children):
                # Nodes that hold the same classes in use share a column.
                members = tuple(index in child.classes for index in classes)
                if any(members) and parent.height > child.height:
                    weights[members] = weights.get(members, 0.0) + parent.height - child.height
        columns = [np.multiply(members, weight) for members, weight in weights.items()]
        return np.column_stack(columns) if columns else np.zeros((len(classes), 1))
