"""Landsight: forest mapping, accuracy assessment and urban block types for QGIS Processing.

This file and plugin.py must stay readable by Python 3.7, so that an old QGIS gets a message and not a syntax error.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .plugin import Plugin


def classFactory(iface: object) -> Plugin:
    """Makes the plugin for QGIS. The import is late, so that scripts can use the core without QGIS."""
    from .plugin import Plugin

    return Plugin(iface)
