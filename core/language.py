"""Translates dialogs and reports.

The core cannot use Qt's translations, so both share one catalogue for each language. It is the folder
resources/translations/<code>/, with one JSON file for each area that maps English texts to their translations.
"""

from __future__ import annotations

import json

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


def translation_note() -> list[str]:
    """The paragraphs to add to a help text or a report: one that says who translated it, or none in English."""
    if language() == _ENGLISH:
        return []
    return [tr("The wording is model-translated from English.")]


def tr(text: str, /, **values: object) -> str:
    """Translates an English text, and fills its placeholders with `values`. An unknown text stays in English.

    >>> tr("{count} of {total}", count=3, total=4)
    '3 of 4'
    """
    translated = _catalogue.get(text, text)
    return translated.format(**values) if values else translated
