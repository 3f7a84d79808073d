"""EXTENT on files, and on XYZ and WMS layers from a server of our own on the loopback address."""

import os
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import numpy as np
import pytest
from qgis import core
from qgis.PyQt.QtCore import QBuffer, QEventLoop, QIODevice
from qgis.PyQt.QtGui import QImage
from support import (
    BGRN,
    LEFT,
    TOP,
    Log,
    cells,
    forest_scene,
    mosaic,
    moved,
    opened,
    pixels,
    raster,
    refused,
    run,
    vector,
)

from landsight.core.geo.grid import Window
from landsight.core.geo.session import close_handles
from landsight.core.rasters.raster import describe

NDVI = {"THRESHOLDS": "0.2,0.5", "OUTPUT": "part.tif"}
# The web maps are true colour, so green stands in for near infrared.
WEB_NDVI = NDVI | {"RED_BAND": 1, "NIR_BAND": 2, "NDVI": "ndvi.tif"}
HALF_WORLD = 20037508.342789244
SEOUL = "14135000,14135700,4518000,4518100 [EPSG:3857]"
CAPABILITIES = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms"
xmlns:xlink="http://www.w3.org/1999/xlink"><Service><Name>WMS</Name></Service><Capability><Request><GetMap>
<Format>image/png</Format><DCPType><HTTP><Get><OnlineResource xlink:href="{url}?"/></Get></HTTP></DCPType></GetMap>
</Request><Layer><Name>ortho</Name><Title>ortho</Title><CRS>EPSG:32652</CRS>
<BoundingBox CRS="EPSG:32652" minx="300000" miny="4100000" maxx="360000" maxy="4160000"/></Layer></Capability>
</WMS_Capabilities>"""


@pytest.fixture(autouse=True)
def rasters_close_before_qgis():
    yield
    close_handles()


def extent_of(box, crs=""):
    left, bottom, right, top = box.bounds
    return f"{left},{right},{bottom},{top}" + (f" [{crs}]" if crs else "")


def window_of(part, whole):
    """The slices of a raster file where another lies, which must be on its very pixels."""
    own, other = opened(part).GetGeoTransform(), opened(whole).GetGeoTransform()
    assert own[1:3] + own[4:] == other[1:3] + other[4:]
    column, row = np.linalg.solve([other[1:3], other[4:]], [own[0] - other[0], own[3] - other[3]])
    assert (column, row) == pytest.approx((round(column), round(row)), abs=1e-6)
    height, width = pixels(part).shape
    return slice(round(row), round(row) + height), slice(round(column), round(column) + width)


@pytest.mark.parametrize("form", ["numbers", "rectangle", "layer", "degrees", "world"])
def test_an_extent_gives_that_part_of_the_whole_map(form):
    values, _ = forest_scene()
    values[:, 20:40, 30:60] = 255  # a white roof at the extent's edge, which is no collar
    image = raster("image.tif", values, names=BGRN)
    box = cells(30, 20, 130.5, 90)
    extent = {
        "numbers": extent_of(box),
        "rectangle": core.QgsRectangle(*box.bounds),
        "layer": vector("area.gpkg", [box]),
        "degrees": extent_of(moved(box, "EPSG:4326"), "EPSG:4326"),
        "world": "-180,180,-90,90 [EPSG:4326]",
    }[form]
    core.QgsProject.instance().setCrs(core.QgsCoordinateReferenceSystem("EPSG:3857"))
    try:
        run("classifyndvi", INPUT=image, EXTENT=extent, **NDVI)
    finally:
        core.QgsProject.instance().setCrs(core.QgsCoordinateReferenceSystem())
    run("classifyndvi", INPUT=image, **NDVI | {"OUTPUT": "whole.tif"})
    rows, columns = window_of("part.tif", "whole.tif")
    expected = (0, 200, 0, 260) if form == "world" else (20, 90, 30, 131)
    assert (rows.start, rows.stop, columns.start, columns.stop) == pytest.approx(expected, abs=form == "degrees")
    assert np.array_equal(pixels("part.tif"), pixels("whole.tif")[rows, columns])


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_mosaic_reads_as_the_whole_does(seed):
    rng = np.random.default_rng(seed)
    places = [(LEFT + left, 1, 0, TOP - top, 0, -1) for left, top in ((0, 0), (25, 10), (40, 40))]
    sheets = [raster(f"{at}.tif", rng.integers(1, 9, (20, 20), np.uint8), transform=places[at]) for at in range(3)]
    whole = describe(mosaic("sheets.vrt", sheets))
    first = Window(*rng.integers(1, 9, 2).tolist(), 50, 50)
    part = whole.cut(first).cut(Window(2, 3, 40, 40))
    expected = pixels("sheets.vrt")[first.top + 2 :, first.left + 3 :][:40, :40]
    assert np.array_equal(part.read(part.grid.whole).values[0], expected)
    assert np.array_equal(part.read(part.grid.whole).valid, expected > 0)
    assert sum(part.only(sheet).read(part.grid.whole).valid.sum() for sheet in part.sheets()) == (expected > 0).sum()
    assert part.uncut() == whole


@pytest.mark.parametrize("pixel", [0.6, 0.35])
def test_a_trial_of_the_network_equals_the_whole_run_and_resumes(pixel):
    values = forest_scene((300, 420))[0].astype(np.uint16) * 8
    values[:, :, 300:] *= 2  # so that the extent alone would get other tones
    settings = {"INPUT": raster("image.tif", values, names=BGRN, pixel=pixel), "TILE_SIZE": 64}
    run("segment", OUTPUT="whole.tif", CONFIDENCE="sure.tif", **settings)
    settings |= {"EXTENT": extent_of(cells(20, 15, 90, 70))}
    settings |= {"OUTPUT": "part.tif", "CONFIDENCE": "part_sure.tif"}
    with pytest.raises(core.QgsProcessingException):
        run("segment", log=Log(cancel_at=40), **settings)
    assert "Resuming" in run("segment", **settings)["log"]
    window = window_of("part.tif", "whole.tif")
    assert np.array_equal(pixels("part.tif"), pixels("whole.tif")[window])
    assert np.array_equal(pixels("part_sure.tif"), pixels("sure.tif")[window])
    # Within a mask too, though that narrows the sample.
    run("segment", MASK=vector("mask.gpkg", [cells(0, 0, 48, 42)]), **settings)
    rows, columns = np.nonzero(pixels("part.tif"))
    last = window[0].start + rows.max() + 1, window[1].start + columns.max() + 1
    assert last == (round(42 / pixel), round(48 / pixel))


@pytest.mark.parametrize(
    ("extent", "message"),
    [("0,10,0,10", "lies outside image"), ("5,5,0,10", "with an area"), ("0,1,0,1 [EPSG:0]", "unknown CRS")],
)
def test_a_bad_extent_is_refused(extent, message):
    refused(message, "classifyndvi", INPUT=raster("image.tif", forest_scene()[0], names=BGRN), EXTENT=extent, **NDVI)


def test_the_forest_study_keeps_to_an_extent():
    values, labels = forest_scene((300, 420))
    inputs = {"INPUT": raster("image.tif", values, names=BGRN), "REFERENCE": raster("truth.tif", labels)}
    outputs = {"ndvi_map": "ndvi.tif", "deeplab_map": "network.tif", "metrics": "metrics.gpkg", "report": "report.html"}
    run("foreststudy", EXTENT=extent_of(cells(40, 20, 300, 260)), **inputs, **outputs)
    for name in ("ndvi.tif", "network.tif"):
        assert window_of(name, "image.tif") == (slice(20, 260), slice(40, 300))


def colours(columns, rows):
    """The web maps' red and green at whole pixel positions. Neighbours differ, so any resampling shows."""
    columns, rows = np.meshgrid(columns, rows)
    return (columns * 37 + rows * 11) % 200 + 20, (columns * 5 + rows * 71) % 200 + 20


def png(red, green):
    data = np.ascontiguousarray(np.dstack([red, green, red]), np.uint8)
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    height, width = red.shape
    QImage(data.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy().save(buffer, "PNG", 100)
    return bytes(buffer.data())


class Service(BaseHTTPRequestHandler):
    """Serves /<behaviour>/<unique>/z/x/y and /<behaviour>/<unique>?<WMS request>."""

    def do_GET(self):
        address = urlsplit(self.path)
        _, behaviour, _, *tile = address.path.split("/")
        query = {key.upper(): value for key, value in parse_qsl(address.query)}
        self.server.requests.append(self.path)
        if query.get("REQUEST") == "GetCapabilities":
            url = f"http://127.0.0.1:{self.server.server_port}{address.path}"
            return self.answer(200, "text/xml", CAPABILITIES.format(url=url).encode())
        is_affected = not tile or int(tile[1]) % 3 == 0
        if behaviour == "slow":
            self.server.closing.wait(20)
        elif is_affected and behaviour == "message":
            return self.answer(200, "text/xml", b"<ServiceExceptionReport/>")
        elif is_affected and behaviour.isdigit():
            return self.answer(int(behaviour), "text/plain", b"")
        elif is_affected and behaviour == "once" and self.server.requests.count(self.path) == 1:
            return self.answer(503, "text/plain", b"")
        if tile:
            columns, rows = (int(index) * 256 + np.arange(256) for index in tile[1:])
        else:
            left, _, _, top = map(float, query["BBOX"].split(","))
            columns = round((left - 300_000) / 0.6) + np.arange(int(query["WIDTH"]))
            rows = round((4_160_000 - top) / 0.6) + np.arange(int(query["HEIGHT"]))
        return self.answer(200, "image/png", png(*colours(columns, rows)))

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.requests, server.closing = [], threading.Event()
        server.handle_error = lambda *_: None  # A cancelled run hangs up.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def web_layer(server, kind, behaviour="sound"):
    url = f"http://127.0.0.1:{server.server_port}/{behaviour}/{uuid.uuid4().hex}"  # unique, as QGIS caches tiles
    source = f"crs=EPSG:32652&format=image/png&layers=ortho&styles=&url={url}"
    if kind == "xyz":
        source = f"type=xyz&zmin=3&zmax=21&url={quote(url + '/{z}/{x}/{y}?key=SECRET', ':/?')}"
    return core.QgsProject.instance().addMapLayer(core.QgsRasterLayer(source, "Aerial", "wms"))


def misfit(origin, right=0, down=0):
    """How far the NDVI is, on average, from that of the service's pixels at its place, or some pixels away."""
    left, step, _, top, _, _ = opened("ndvi.tif").GetGeoTransform()
    height, width = pixels("ndvi.tif").shape
    columns = round((left - origin[0]) / step) + right + np.arange(width)
    red, green = colours(columns, round((origin[1] - top) / step) + down + np.arange(height))
    return np.abs(pixels("ndvi.tif") - (green - red) / (green + red)).mean()


@pytest.mark.parametrize("behaviour", ["sound", "once"])
def test_xyz_tiles_are_mapped_on_their_own_pixels(server, behaviour):
    log = run("classifyndvi", INPUT=web_layer(server, "xyz", behaviour), EXTENT=SEOUL, **WEB_NDVI)["log"]
    assert "at 0.47 m a pixel" in log and "WARNING" not in log
    assert opened("part.tif").GetGeoTransform()[1] == pytest.approx(2 * HALF_WORLD / 256 / 2**18)
    assert core.QgsRasterLayer("part.tif").extent().contains(core.QgsRectangle(14135000, 4518000, 14135700, 4518100))
    assert {request.split("/")[3] for request in server.requests} == {"18"}
    # QGIS smooths tiles as it paints them, by up to a third of a pixel. So their own place must fit clearly best.
    corner = -HALF_WORLD, HALF_WORLD
    assert 1.5 * misfit(corner) < min(misfit(corner, *step) for step in ((1, 0), (-1, 0), (0, 1), (0, -1)))
    assert not list(Path(os.environ["LANDSIGHT_HOME"]).rglob("*.tif"))


def test_wms_is_mapped_pixel_for_pixel_in_a_background_task(server):
    algorithm = core.QgsApplication.processingRegistry().algorithmById("landsight:classifyndvi")
    context, log, loop = core.QgsProcessingContext(), Log(), QEventLoop()
    parameters = WEB_NDVI | {"INPUT": web_layer(server, "wms"), "EXTENT": SEOUL}
    task = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, log)
    task.executed.connect(loop.quit)
    core.QgsApplication.taskManager().addTask(task)
    loop.exec()
    assert "ERROR" not in log.text
    assert opened("part.tif").GetSpatialRef().GetAuthorityCode(None) == "32652"
    assert misfit((300_000, 4_160_000)) < 1e-6


@pytest.mark.parametrize("kind", ["xyz", "wms"])
@pytest.mark.parametrize(
    ("behaviour", "reason"), [("404", "status 404"), ("500", "status 500"), ("message", "message")]
)
def test_failed_tiles_are_an_error_without_the_address(server, kind, behaviour, reason):
    layer = web_layer(server, kind, behaviour)
    refused(f"^Some tiles of Aerial [^/]*{reason}[^/]*$", "classifyndvi", INPUT=layer, EXTENT=SEOUL, **WEB_NDVI)


def test_where_a_service_has_no_picture_is_nodata(server):
    log = run("classifyndvi", INPUT=web_layer(server, "xyz", "204"), EXTENT=SEOUL, **WEB_NDVI)["log"]
    assert f"no picture for {100 * (pixels('part.tif') == 0).mean():.0f} %" in log
    refused("shows nothing", "classifyndvi", INPUT=web_layer(server, "wms", "204"), EXTENT=SEOUL, **WEB_NDVI)


def test_a_missing_or_huge_extent_is_refused_before_any_request(server):
    layer, province = web_layer(server, "xyz"), "127,127.1,37,37.1 [EPSG:4326]"
    refused("needs an EXTENT", "classifyndvi", INPUT=layer, **WEB_NDVI)
    refused("smaller extent", "classifyndvi", INPUT=layer, EXTENT=province, **WEB_NDVI)
    assert not server.requests
    assert "at 31 m" in run("classifyndvi", INPUT=layer, EXTENT=province, WEB_PIXEL_SIZE=40, **WEB_NDVI)["log"]


def test_a_download_stops_when_cancelled(server):
    log, start = Log(), time.monotonic()
    threading.Timer(0.3, log.cancel).start()
    refused("Cancelled", "classifyndvi", log=log, INPUT=web_layer(server, "xyz", "slow"), EXTENT=SEOUL, **WEB_NDVI)
    assert time.monotonic() - start < 10


def test_the_network_resumes_on_the_same_download(server):
    settings = {"INPUT": web_layer(server, "wms"), "EXTENT": "330000,330120,4130000,4130060", "OUTPUT": "map.tif"}
    settings |= {"TILE_SIZE": 64, "PRECISION": "exact"}
    log = Log()
    log.progressChanged.connect(lambda percent: "Device" in log.text and percent > 40 and log.cancel())
    with pytest.raises(core.QgsProcessingException):
        run("segment", log=log, **settings)
    server.requests.clear()
    assert "Resuming" in run("segment", **settings)["log"]
    assert not server.requests and pixels("map.tif").shape == (100, 200) and pixels("map.tif").all()


def test_an_extent_is_mapped_alike_on_a_cluster():
    pytest.importorskip("distributed", reason="needs dask[distributed]")
    from landsight.tools.local_cluster import local_cluster

    settings = NDVI | {"INPUT": raster("image.tif", forest_scene()[0], names=BGRN)}
    run("classifyndvi", **settings | {"OUTPUT": "whole.tif"})
    with local_cluster() as client:
        run("classifyndvi", EXTENT=extent_of(cells(30, 20, 130, 90)), SCHEDULER=client.scheduler.address, **settings)
    assert np.array_equal(pixels("part.tif"), pixels("whole.tif")[20:90, 30:130])
