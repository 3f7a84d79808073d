"""Algorithms on a real Dask cluster of two worker processes on loopback."""

import os
import socket
import sys

import numpy as np
import psutil
import pytest
from support import BGRN, Log, cells, pixels, raster, records, refused, run, vector

from landsight.tools.synthetic import forest

pytest.importorskip("distributed", reason="needs dask[distributed]")


@pytest.fixture(scope="module")
def client():
    from landsight.tools.local_cluster import local_cluster

    with local_cluster() as connected:
        yield connected


def test_ndvi_and_assessment_equal_the_local_ones(client):
    bands, labels = forest(400, 400)
    image = raster("image.tif", np.tile(bands, (1, 4, 4)), names=BGRN)
    truth = raster("truth.tif", np.tile(labels, (4, 4)))
    polygons = vector("truth.gpkg", [cells(0, 0, 900, 1600), cells(900, 0, 1600, 1600)], class_=[1, 3])
    found = []
    for address in ("", client.scheduler.address):
        run("classifyndvi", INPUT=image, REFERENCE=truth, SCHEDULER=address, OUTPUT="map.tif")
        run(
            "assess",
            INPUT="map.tif",
            REFERENCE=polygons,
            SCHEDULER=address,
            METRICS="metrics.gpkg",
            DISAGREEMENT="diff.tif",
        )
        found.append((pixels("map.tif").tobytes(), pixels("diff.tif").tobytes(), records("metrics.gpkg")))
    assert found[0] == found[1]
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert not any(client.run(lambda: "qgis" in sys.modules).values())


def test_faults_of_workers_are_quick_and_clear(client, monkeypatch):
    from osgeo import gdal

    settings = {"THRESHOLDS": "0.2,0.5", "SCHEDULER": client.scheduler.address, "OUTPUT": "map.tif"}
    image = raster("image.tif", np.ones((4, 9, 9), np.uint8), names=BGRN)
    with gdal.ExceptionMgr():
        gdal.Translate("/vsimem/here.tif", image).Close()
    refused("worker.*cannot read an input.*here.tif", "classifyndvi", INPUT="/vsimem/here.tif", **settings)
    monkeypatch.setattr("landsight.core.runtime.cluster.version", lambda: "9.9")
    refused("worker.*has Landsight .*this is 9.9", "classifyndvi", INPUT=image, **settings)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setattr("landsight.core.runtime.cluster.CONNECT_SECONDS", 1)
        refused(
            "Cannot reach a Dask scheduler",
            "classifyndvi",
            INPUT=image,
            **settings | {"SCHEDULER": f"tcp://127.0.0.1:{unused.getsockname()[1]}"},
        )


def test_segment_equals_the_local_map_when_a_worker_is_killed(client):
    settings = {
        "INPUT": raster("image.tif", np.tile(forest(384, 384)[0], (1, 2, 2)), names=BGRN, pixel=0.6),
        "TILE_SIZE": 128,
    }
    local = run("segment", OUTPUT="local.tif", **settings)
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one_worker(percent):
        if percent > 30 and victims:
            psutil.Process(victims.pop()).kill()

    log = Log()
    log.progressChanged.connect(kill_one_worker)
    on_cluster = run("segment", log, SCHEDULER=client.scheduler.address, OUTPUT="map.tif", **settings)
    assert not victims
    assert np.array_equal(pixels("map.tif"), pixels("local.tif"))
    assert (on_cluster["DEVICE"], on_cluster["PRECISION"]) == (local["DEVICE"], local["PRECISION"])
    assert not any(client.run(lambda: psutil.Process().children()).values())
