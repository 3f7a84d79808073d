"""Translates what users read: dialogs, reports, errors and the log.

The core cannot use Qt's translations, so both share one catalogue for each language. It is the folder
resources/translations/<code>/, with one JSON file for each area that maps English texts to their translations.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from .package import RESOURCES

_ENGLISH = "en"

_language = _ENGLISH
_catalogue: dict[str, str] = {}


def use_language(code: str) -> None:
    """Switches to the language with this two-letter code, or to English if it has no catalogue."""
    global _language
    _catalogue.clear()
    if code:
        for path in sorted((RESOURCES / "translations" / code).glob("[!.]*.json")):
            _catalogue.update(json.loads(path.read_text(encoding="utf-8")))
    _language = code if _catalogue else _ENGLISH


def language() -> str:
    """The two-letter code of the language in use."""
    return _language


def is_translated() -> bool:
    """Whether the language in use is another than English."""
    return _language != _ENGLISH


def translation_note() -> list[str]:
    """The paragraphs to add to a help text or a report: one that says who translated it, or none in English."""
    if not is_translated():
        return []
    return [tr("The wording is model-translated from English.")]


def tr(text: str, /, **values: object) -> str:
    """Translates an English text, and fills its placeholders with `values`. An unknown text stays in English.

    >>> tr("{count} of {total}", count=3, total=4)
    '3 of 4'
    """
    return _filled(_catalogue.get(text, text), values)


def translatable(text: str) -> str:
    """Marks a constant as a text of the catalogue. It stays English, and goes through `tr` where it is shown.

    Constants are made on import, when the language may not be known yet.
    """
    return text


@dataclass(frozen=True)
class Phrase:
    """A text that is both stored and shown. Files and keys get the English, so they are the same in every language."""

    english: str
    translated: str = field(repr=False, compare=False)


def phrase(text: str, /, **values: object) -> Phrase:
    """Like `tr`, but keeps the English too. A value may itself be a Phrase."""
    english = {name: value.english if isinstance(value, Phrase) else value for name, value in values.items()}
    translated = {name: value.translated if isinstance(value, Phrase) else value for name, value in values.items()}
    return Phrase(_filled(text, english), tr(text, **translated))


def joined_phrases(separator: str, phrases: Iterable[Phrase]) -> Phrase:
    """Joins phrases as `str.join` joins texts."""
    parts = list(phrases)
    return Phrase(separator.join(part.english for part in parts), separator.join(part.translated for part in parts))


def _filled(text: str, values: dict[str, object]) -> str:
    return text.format(**values) if values else text
