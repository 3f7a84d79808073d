"""One sitting of labelling sample points: which point is next, what each key does, and saving every answer."""

from __future__ import annotations

import string
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsDistanceArea,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)

from ..algorithms.support.labelling_style import STORED_OUTLINE, labelling_style
from ..algorithms.support.tables import field
from ..core.accuracy.points import LABEL, UNSURE, is_ticked
from ..core.errors import LandsightError
from ..core.labels.classmap import as_code
from ..core.language import tr
from ..core.legend import Legend
from ..core.reports.page import translated
from .sample_layer import answer_layers, offered_classes, pixel_of_map, stored_pixel

UNSURE_KEY = "U"
_CLASS_KEYS = "123456789" + string.ascii_uppercase.replace(UNSURE_KEY, "")
_VIEW_PIXELS = 80  # of the map, across the first view


@dataclass(frozen=True)
class Answer:
    """What the labeller said of a point. The default is nothing yet."""

    label: object = None
    is_unsure: bool = False


class Choice(NamedTuple):
    """One button of the panel."""

    key: str  # empty once the keys have run out
    name: str
    colour: str  # empty for "unsure"
    answer: Answer


class Labelling:
    """Goes through the unlabelled points in their stored order, which is random.

    Each answer goes straight into the layer's file, so there is nothing to lose if QGIS closes. Layers that could
    tell the map's answer are switched off until `close`.
    """

    def __init__(self, layer: QgsVectorLayer, project: QgsProject) -> None:
        self.layer = layer
        self._project = project
        self._require_no_edits()
        classes = offered_classes(layer)
        self.choices = _choices(translated(classes))
        self._places: dict[int, QgsPointXY] = {}
        self._answers: dict[int, Answer] = {}
        self._history: list[int] = []  # the points answered in this sitting
        self.read_points()

        telling = answer_layers(layer, classes, project)
        stored = stored_pixel(layer)
        self._pixel = stored or pixel_of_map(layer, telling)
        outline = STORED_OUTLINE if stored else _outline_expression(self._pixel)
        self._restyle = partial(labelling_style(classes, self._pixel_metres(), outline), layer)
        self._restyle()

        nodes = project.layerTreeRoot().findLayers()
        shown = [node for node in nodes if node.layer() in telling and node.itemVisibilityChecked()]
        self.hidden_names = [node.name() for node in shown]
        self._hidden_ids = [node.layerId() for node in shown]
        self._set_visible(self._hidden_ids, False)
        if node := project.layerTreeRoot().findLayer(layer.id()):
            node.setItemVisibilityCheckedParentRecursive(True)
        layer.triggerRepaint()

    def close(self) -> None:
        """Shows again the layers that were switched off."""
        self._set_visible(self._hidden_ids, True)
        self._hidden_ids = []

    def _set_visible(self, layer_ids: list[str], is_visible: bool) -> None:
        for node in self._project.layerTreeRoot().findLayers():
            if node.layerId() in layer_ids:
                node.setItemVisibilityChecked(is_visible)

    def read_points(self) -> None:
        """Reads the points and their answers. Call it again when the user has edited or filtered the layer."""
        has_unsure = self.layer.fields().lookupField(UNSURE) >= 0
        self._places, self._answers = {}, {}
        for feature in sorted(self.layer.getFeatures(), key=lambda feature: feature.id()):
            if feature.hasGeometry():
                label = feature[LABEL]
                label = label if isinstance(label, int | float | str) and as_code(label) is not None else None
                self._places[feature.id()] = feature.geometry().centroid().asPoint()
                self._answers[feature.id()] = Answer(label, has_unsure and is_ticked(feature[UNSURE]))
        self._history = [point for point in self._history if point in self._answers]

    @property
    def current(self) -> int | None:
        """The feature id of the point to label now, or None when all are done."""
        return next((point for point, answer in self._answers.items() if answer == Answer()), None)

    @property
    def can_undo(self) -> bool:
        """Whether there is an answer of this sitting to take back."""
        return bool(self._history)

    def answer(self, answer: Answer) -> None:
        """Saves the answer for the current point, and so moves on to the next."""
        point = self.current
        if point is not None:
            self._save(point, answer)
            self._history.append(point)

    def undo(self) -> None:
        """Takes back the last answer, and so returns to its point."""
        if self._history:
            self._save(self._history[-1], Answer())
            self._history.pop()

    def answer_of_key(self, key: str) -> Answer | None:
        """The answer that a key stands for, if any."""
        return next((choice.answer for choice in self.choices if key and choice.key == key.upper()), None)

    def status(self) -> str:
        """Says how far the work has come."""
        total = len(self._answers)
        done = sum(answer != Answer() for answer in self._answers.values())
        unsure = sum(answer.is_unsure for answer in self._answers.values())
        text = tr("{done:,} of {total:,} points are done, {unsure:,} unsure.", done=done, total=total, unsure=unsure)
        return text if done < total else f"""{text} {tr("Now run 'Assess a map', with them as its reference.")}"""

    def centre(self, crs: QgsCoordinateReferenceSystem) -> QgsPointXY | None:
        """Where the current point lies in a CRS."""
        point = self.current
        return None if point is None else self._transform(crs).transform(self._places[point])

    def first_view(self, crs: QgsCoordinateReferenceSystem) -> QgsRectangle | None:
        """A rectangle round the current point in which its pixel is plain to see, if the pixel is known."""
        point = self.current
        if point is None or self._pixel is None:
            return None
        width, height = _VIEW_PIXELS * self._pixel.width(), _VIEW_PIXELS * self._pixel.height()
        view = QgsRectangle.fromCenterAndSize(self._places[point], width, height)
        return self._transform(crs).transformBoundingBox(view)

    def _transform(self, crs: QgsCoordinateReferenceSystem) -> QgsCoordinateTransform:
        return QgsCoordinateTransform(self.layer.crs(), crs, self._project)

    def _pixel_metres(self) -> float:
        if self._pixel is None or not self.layer.crs().isValid():
            return 0
        ruler = QgsDistanceArea()
        ruler.setSourceCrs(self.layer.crs(), self._project.transformContext())
        ruler.setEllipsoid("EPSG:7030")  # WGS 84
        x = self._pixel.center().x()
        return float(ruler.measureLine(QgsPointXY(x, self._pixel.yMinimum()), QgsPointXY(x, self._pixel.yMaximum())))

    def _require_no_edits(self) -> None:
        """Saving the user's own edits later could overwrite the answers, and discarding them must not lose any."""
        if self.layer.isEditable():
            raise LandsightError(
                tr("Stop editing {name} first. The panel saves each label by itself.", name=self.layer.name())
            )

    def _save(self, point: int, answer: Answer) -> None:
        self._require_no_edits()
        provider = self.layer.dataProvider()
        if answer.is_unsure and provider.fields().lookupField(UNSURE) < 0:  # Format 1 has no such field.
            provider.addAttributes([field(UNSURE, int)])
            self.layer.updateFields()
            self._restyle()
        values = {provider.fields().lookupField(LABEL): answer.label}
        unsure = provider.fields().lookupField(UNSURE)
        if unsure >= 0:
            values[unsure] = int(answer.is_unsure)
        if (
            self.layer.readOnly()
            or (answer.is_unsure and unsure < 0)
            or not provider.changeAttributeValues({point: values})
        ):
            raise LandsightError(
                tr(
                    "The label cannot be saved in {name}. Close other programs that use its file, or export the "
                    "layer to a GeoPackage and label that.",
                    name=self.layer.name(),
                )
            )
        self._answers[point] = answer
        self.layer.reload()  # An open attribute table would otherwise show the old value.
        self.layer.triggerRepaint()


def _choices(classes: Legend) -> list[Choice]:
    """A choice for each class, and "unsure". A class's key is its own number if all have one digit."""
    keys = [str(value) for value in classes] if all(0 <= value <= 9 for value in classes) else list(_CLASS_KEYS)
    keys += [""] * len(classes)
    choices = [
        Choice(key, entry.name, entry.colour, Answer(entry.value))
        for key, entry in zip(keys, classes.values(), strict=False)
    ]
    return [*choices, Choice(UNSURE_KEY, tr("Unsure"), "", Answer(is_unsure=True))]


def _outline_expression(pixel: QgsRectangle | None) -> str:
    """An expression for a pixel of this size round each point."""
    if pixel is None:
        return "NULL"
    at_origin = QgsRectangle.fromCenterAndSize(QgsPointXY(0, 0), pixel.width(), pixel.height())
    return f"translate(geom_from_wkt('{at_origin.asWktPolygon()}'), $x, $y)"
