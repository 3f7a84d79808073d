"""Gives a chip the look of another survey or sensor. Pixels are (bands, rows, columns) floats from 0 to 255."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from landsight.core.inference.tone import as_cells, sensor_curves

BLUE, GREEN, RED, NIR = range(4)
_BYTES = np.arange(256, dtype=np.float32)
_MOST_CELLS = 600


def sensor_tables(surroundings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(bands, 256): what each byte becomes when a linear sensor sees this scene, and the radiometric rule maps it."""
    cells = as_cells(surroundings)
    cells = cells[:, :: 1 + cells.shape[1] // _MOST_CELLS]
    # An orthophoto's curve is near a power of 2. One in eight stays as it is, like a 16-bit orthophoto.
    power = 1.0 if rng.random() < 0.125 else rng.normal(2.1, 0.25)
    light = (_BYTES / 255) ** np.float32(power)
    return np.array([curve.apply(light) for curve in sensor_curves(light[cells])], np.float32)


def stretch_tables(surroundings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(bands, 256): each band stretched on its own between two percentiles, as image viewers do."""
    cut = rng.uniform(0.5, 2.5)
    values = surroundings[:, ::3, ::3].reshape(len(surroundings), -1)
    low, high = np.percentile(values, [cut, 100 - cut], axis=1)[..., None]
    return np.clip((_BYTES - low) * 255 / np.maximum(high - low, 12), 0, 255).astype(np.float32)


def colour_statistics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of (bands, pixels) values, and the symmetric square root of their covariance."""
    variances, axes = np.linalg.eigh(np.cov(values) + np.eye(len(values)))
    return values.mean(1), axes * np.sqrt(variances) @ axes.T


def recoloured(pixels: np.ndarray, own: tuple[np.ndarray, ...], other: tuple[np.ndarray, ...]) -> np.ndarray:
    """With the colours of another forest, given the colour statistics of both."""
    mixing = (other[1] @ np.linalg.inv(own[1])).astype(np.float32)
    centred = pixels - own[0][:, None, None].astype(np.float32)
    return np.tensordot(mixing, centred, 1) + other[0][:, None, None].astype(np.float32)


def as_another_survey(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Varies sharpness, saturation, contrast, haze and colour balance."""

    def vary(width: float, by_band: bool = False) -> np.ndarray:
        shape = (len(pixels) if by_band else 1, 1, 1)
        return (rng.uniform(-width, width, shape) * strength).astype(np.float32)

    pixels = pixels + vary(0.8) * (pixels - ndimage.uniform_filter(pixels, (1, 3, 3)))
    visible = pixels[:NIR].mean(0)
    pixels[:NIR] += (np.exp(vary(0.5) + 0.15 * strength) - 1) * (pixels[:NIR] - visible)
    if len(pixels) > NIR:
        # Sensors differ most in how far vegetation stands out in the near infrared.
        pixels[NIR] += (np.exp(vary(0.6)[0] + 0.3 * strength) - 1) * (pixels[NIR] - visible)
    pixels = 255 * (np.clip(pixels, 0, 255) / 255) ** np.exp(vary(0.3))
    middle = pixels.mean((1, 2), keepdims=True)
    pixels = middle + np.exp(vary(0.3)) * (pixels - middle)
    return pixels * np.exp(vary(0.25) + vary(0.12, by_band=True)) + vary(14) + vary(6, by_band=True)


def as_from_orbit(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Softer and noisier, with colours coarser than the brightness, as after pan-sharpening."""
    brightness = pixels.mean(0, keepdims=True)
    softness, colour_softness = rng.uniform(0.3, 1.3), rng.uniform(0.6, 2.0)
    colours = ndimage.gaussian_filter(pixels - brightness, (0, colour_softness, colour_softness), truncate=2.5)
    brightness = ndimage.gaussian_filter(brightness, (0, softness, softness), truncate=2.5)
    return brightness + colours + rng.uniform(0, 2) * rng.standard_normal(brightness.shape, np.float32)
