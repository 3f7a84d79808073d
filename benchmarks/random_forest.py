"""The peer of `learn`: scikit-learn's random forest on the bands. random_forest.py IMAGE LABELS OUTPUT"""

from __future__ import annotations

import sys

import numpy as np
from osgeo import gdal
from sklearn.ensemble import RandomForestClassifier


def classify(bands: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fits 100 trees on all cores to the pixels with a label above 0, and maps all of (bands, rows, columns)."""
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(bands[:, labels > 0].T, labels[labels > 0])
    return forest.predict(bands.reshape(len(bands), -1).T).reshape(labels.shape)


def main(image_path: str, labels_path: str, output: str) -> None:
    gdal.UseExceptions()
    image = gdal.Open(image_path)
    result = gdal.GetDriverByName("GTiff").Create(output, image.RasterXSize, image.RasterYSize)
    result.SetGeoTransform(image.GetGeoTransform())
    result.SetProjection(image.GetProjection())
    gdal.Rasterize(result, labels_path, attribute="class")
    result.WriteArray(classify(image.ReadAsArray(), result.ReadAsArray()))


if __name__ == "__main__":
    main(*sys.argv[1:])
