"""Translates dialogs and reports.

The core cannot use Qt's translation, so both share one JSON catalogue for each language.
"""

from __future__ import annotations

import json

from .package import RESOURCES

# Translations by their English text, and the code of the language under "language". Empty for English.
_catalogue: dict[str, str] = {}


def use_language(code: str) -> None:
    """Switches to a language, such as "ko". A language without a catalogue gives English."""
    path = RESOURCES / "translations" / f"{code}.json"
    _catalogue.clear()
    if path.is_file():
        _catalogue.update(json.loads(path.read_text(encoding="utf-8")), language=code)


def language() -> str:
    """The code of the language in use."""
    return _catalogue.get("language", "en")


def translation_note() -> list[str]:
    """The sentence that tells readers how the text was translated, as a list that is empty for English."""
    if language() == "en":
        return []
    return [tr("The wording is model-translated from English.")]


def tr(text: str, /, **values: object) -> str:
    """Translates an English text, and fills its {placeholders} with `values`."""
    translated = _catalogue.get(text, text)
    return translated.format(**values) if values else translated
