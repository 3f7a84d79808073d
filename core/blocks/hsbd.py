"""The histogram semantic-based distance, HSBD (Kurtz et al. 2012), as a Manhattan distance on an embedding.

The classes are merged stage by stage, the most alike first. HSBD adds up the Manhattan distances between two histograms
at every stage, each weighted by the rise in height to the next stage. So a difference between like classes, which soon
merge, counts for little. The same sum results if each group of classes gets one column, weighted by how long it lasts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Dissimilarities that differ by no more than this are equal: the rest is rounding.
TIE = 1e-9


@dataclass(frozen=True)
class Node:
    """A group of classes in the dendrogram."""

    classes: tuple[int, ...]
    height: float  # the dissimilarity at which the group forms
    children: tuple[int, ...]  # indices of earlier nodes


@dataclass(frozen=True)
class Dendrogram:
    """The tree in which the classes merge. The leaves come first, in class order, and the root last."""

    nodes: list[Node]

    @classmethod
    def of(cls, dissimilarity: np.ndarray) -> Dendrogram:
        """Builds the tree of a (classes, classes) matrix by average linkage.

        Of tied pairs, the one with the lowest classes joins first.

        >>> Dendrogram.of(np.array([[0, 0.2, 1], [0.2, 0, 1], [1, 1, 0]])).stage_heights
        [0.0, 0.2, 1.0]
        """
        count = len(dissimilarity)
        nodes = [Node(classes=(index,), height=0.0, children=()) for index in range(count)]
        # A group lives in the row and column of its lowest class. Those that no group uses are infinite.
        distances = np.array(dissimilarity, float)
        np.fill_diagonal(distances, np.inf)
        node_in_row = list(range(count))
        for _ in range(count - 1):
            is_closest = distances <= distances.min() + TIE
            first, second = divmod(int(np.argmax(is_closest)), count)
            height = float(distances[first, second])
            if height - nodes[-1].height <= TIE:
                # Merges whose heights agree form one stage.
                height = nodes[-1].height
            children = node_in_row[first], node_in_row[second]
            first_classes, second_classes = (nodes[child].classes for child in children)
            merged = tuple(sorted(first_classes + second_classes))
            nodes.append(Node(classes=merged, height=height, children=children))
            node_in_row[first] = len(nodes) - 1

            summed = len(first_classes) * distances[first] + len(second_classes) * distances[second]
            distances[first] = distances[:, first] = summed / len(merged)
            distances[second] = distances[:, second] = np.inf
        return cls(nodes)

    @property
    def stage_heights(self) -> list[float]:
        """The distinct heights at which groups form, rising from the leaves' 0."""
        return sorted({node.height for node in self.nodes})

    def embedding(self, classes: Sequence[int]) -> np.ndarray:
        """The matrix E, with a row for each of `classes`, such that HSBD(a, b) is the sum of |aE - bE|.

        Here the first two classes are alike, so blocks made of them are close. Their Manhattan distance is 2.

        >>> tree = Dendrogram.of(np.array([[0, 0.2, 1], [0.2, 0, 1], [1, 1, 0]]))
        >>> slate, tile, grass = np.eye(3) @ tree.embedding([0, 1, 2])
        >>> float(np.abs(slate - tile).sum()), float(np.abs(slate - grass).sum())
        (0.4, 2.0)
        """
        members, weights = self.groups(classes)
        return members * weights

    def groups(self, classes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Which of `classes` each group holds, as (classes, groups) zeros and ones, and how long each group lasts."""
        # The key says which of `classes` a node holds, so nodes that hold the same ones share a column.
        weights: dict[tuple[bool, ...], float] = {}
        for parent in self.nodes:
            for child_index in parent.children:
                child = self.nodes[child_index]
                members = tuple(index in child.classes for index in classes)
                if any(members) and parent.height > child.height:
                    weights[members] = weights.get(members, 0.0) + parent.height - child.height
        if not weights:
            return np.zeros((len(classes), 1)), np.zeros(1)
        return np.array(list(weights), float).T, np.array(list(weights.values()))
