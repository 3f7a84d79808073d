"""How the headings of a table of dissimilarities are compared with one another and with field names."""

from __future__ import annotations

import re

from ..labels.classmap import Code, as_code


def heading_key(text: str) -> Code | None:
    """What two spellings of one class have in common, or None for empty text.

    >>> heading_key("Slate_Roof"), heading_key("011"), heading_key("")
    ('slate roof', 11, None)
    """
    return as_code(text.replace("_", " "))


def heading_parts(heading: str) -> tuple[str, ...]:
    """The code and the name if the heading gives both, and otherwise the heading alone.

    >>> heading_parts("311 Broadleaf forest"), heading_parts("Water")
    (('311', 'Broadleaf forest'), ('Water',))
    """
    code_and_name = re.fullmatch(r"(\d+)[\s:.)-]+(\D.*)", heading)
    return code_and_name.groups() if code_and_name else (heading,)
