"""Reads and writes XML. Only this module imports Python's XML library."""

from __future__ import annotations

# QGIS has no defusedxml. ElementTree never fetches an external entity, and `parse_xml` refuses all other entities.
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring  # nosec B405

from .language import tr

__all__ = ["Element", "ParseError", "SubElement", "parse_xml", "tostring"]


def parse_xml(content: str | bytes) -> Element:
    """The root of an XML text. Raises ParseError if it is damaged, or declares entities, which can fill the memory.

    >>> parse_xml("<!DOCTYPE qgis><qgis>oak &amp; pine</qgis>").text
    'oak & pine'
    >>> parse_xml('<!DOCTYPE qgis [<!ENTITY a "oak">]><qgis>&a;</qgis>'.encode("utf-16"))
    Traceback (most recent call last):
    xml.etree.ElementTree.ParseError: it declares entities
    """
    text = content if isinstance(content, str) else content.decode("latin-1")
    if "<!ENTITY" in text.replace("\0", ""):  # UTF-16 has a zero byte beside each of these letters.
        raise ParseError(tr("it declares entities"))
    return fromstring(content)  # nosec B314 # It has no entities.
