"""The types that a user has given to some of the blocks, in words or in numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..labels.classmap import Code, as_code, in_order
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES

NO_TYPE = -1


@dataclass(frozen=True)
class Labels:
    """A field of types."""

    field: str
    names: list[str]  # of the types: numbers in rising order, and then words in alphabetical order
    types: np.ndarray  # each block's index into `names`, or NO_TYPE

    @classmethod
    def of(cls, field: str, values: Sequence[Any]) -> Labels:
        """Reads a field's values. Case and outer spaces do not matter, and a type keeps its most common spelling.

        >>> labels = Labels.of("kind", ["Villas", None, "villas ", "Villas", 7.0])
        >>> labels.names, labels.types.tolist()
        (['7', 'Villas'], [1, -1, 1, 1, 0])
        """
        uses = Counter(values)
        code_of = {value: as_code(value) for value in uses}
        spellings: dict[Code, str] = {}
        for value in sorted(uses, key=lambda value: (-uses[value], str(value))):
            code = code_of[value]
            if code is not None:
                spellings.setdefault(code, " ".join(str(value).split()) if isinstance(code, str) else str(code))
        if len(spellings) > MAX_CLASSES:
            raise too_many_values(tr("The field {field}", field=field), MAX_CLASSES)
        codes = in_order(spellings)
        index_of: dict[Code | None, int] = {code: index for index, code in enumerate(codes)}
        types = np.array([index_of.get(code_of[value], NO_TYPE) for value in values], int)
        return cls(field, [spellings[code] for code in codes], types)

    @property
    def labelled(self) -> np.ndarray:
        """The indices of the blocks that have a type."""
        return np.flatnonzero(self.types != NO_TYPE)

    def taken(self, chosen: np.ndarray) -> Labels:
        """The labels of the blocks with these indices. Types that none of them has are dropped."""
        types = self.types[chosen]
        has_type = types != NO_TYPE
        present, types[has_type] = np.unique(types[has_type], return_inverse=True)
        return Labels(self.field, [self.names[index] for index in present], types)
