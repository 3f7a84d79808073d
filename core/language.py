"""Translation of dialogs and reports. Core cannot use Qt's, so both share one JSON catalogue per language."""

from __future__ import annotations

import json

from .package import RESOURCES

_catalogue: dict[str, str] = {}


def use_language(code: str) -> None:
    path = RESOURCES / "translations" / f"{code}.json"
    _catalogue.clear()
    if path.is_file():
        _catalogue.update(json.loads(path.read_text(encoding="utf-8")), language=code)


def language() -> str:
    return _catalogue.get("language", "en")


def translation_note() -> list[str]:
    return [tr("The wording is model-translated from English.")] * (language() != "en")


def tr(text: str, /, **values: object) -> str:
    translated = _catalogue.get(text, text)
    return translated.format(**values) if values else translated
