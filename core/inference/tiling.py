"""Cuts a length into tiles that overlap by a halo, which is cropped off again."""

from __future__ import annotations

from dataclasses import dataclass

from ..arithmetic import divide_up, round_up

# Pixels kept from a tile, per side. Larger tiles waste less on halos but take more memory, of which INT8 needs less.
_CUDA_TILE = 4096
CPU_TILE = 1280
_CPU_INT8_TILE = 2048
# Few large tiles would leave a core idle, which is worth it only for a halo wider than this.
_WIDE_HALO = 96
_MANY_TILES = 8


@dataclass(frozen=True)
class Cut:
    """One tile along one axis."""

    seen: slice  # what the network sees
    kept: slice  # what is kept of its output

    @property
    def crop(self) -> slice:
        """The kept part, counted from the start of the tile."""
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def default_tile(device: str, halo: int, fast: bool, image_pixels: int) -> int:
    """How many pixels per side to keep from a tile, when the user does not say."""
    if device == "cuda":
        return _CUDA_TILE
    large_tiles_pay = halo > _WIDE_HALO or image_pixels >= _MANY_TILES * _CPU_INT8_TILE**2
    return _CPU_INT8_TILE if fast and large_tiles_pay else CPU_TILE


def halo_within(tile: int, halo: int) -> int:
    """The halo, narrowed if need be so that at least half of a tile's side is kept."""
    return min(halo, tile // 4)


def cuts(length: int, tile: int, halo: int, stride: int, even: bool = True) -> list[Cut]:
    """Tiles of at most `tile` pixels, starting on multiples of `stride` so that they agree with one untiled run.

    There is no halo at either end. With `even`, tiles are of about one size; otherwise as large as allowed.

    >>> [(cut.seen.start, cut.kept.start, cut.kept.stop, cut.seen.stop) for cut in cuts(100, 64, halo=8, stride=8)]
    [(0, 0, 56, 64), (48, 56, 100, 100)]
    """
    halo = halo_within(tile, halo)
    stride = min(stride, tile - 2 * halo)
    step = (tile - 2 * halo) // stride * stride
    count = 1 + max(divide_up(length - tile, step), 0)
    if even and count > 1:
        step = min(round_up((length - 2 * halo) / count, stride), step)
        # The tiles shrink with the step, provided that the last one still reaches the end.
        if count * step + 2 * halo >= length:
            tile = min(round_up(step + 2 * halo, stride), tile)
    found = []
    for index in range(count):
        start = index * step
        kept_start = 0 if index == 0 else start + halo
        kept_stop = length if index == count - 1 else min(start + step + halo, length)
        if kept_start < length:
            found.append(Cut(seen=slice(start, min(start + tile, length)), kept=slice(kept_start, kept_stop)))
    return found
