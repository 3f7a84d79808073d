"""Cuts a length into tiles that overlap by a halo, which is cropped off again."""

from __future__ import annotations

from dataclasses import dataclass

from ..arithmetic import round_up


@dataclass(frozen=True)
class Cut:
    seen: slice  # what the network sees
    kept: slice  # what is kept of its answer

    @property
    def crop(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def default_tile(device: str, halo: int, fast: bool) -> int:
    """Pixels kept from a tile, per side. Larger wastes less on halos, and takes memory, of which INT8 needs less."""
    if device == "cuda":
        return 4096
    return 2048 if fast and halo > 96 else 1280


def cuts(length: int, tile: int, halo: int, stride: int, even: bool = True) -> list[Cut]:
    """Tiles of at most `tile`, starting on multiples of `stride` so that they agree with one untiled run.

    There is no halo at either end. With `even`, tiles are of about one size; otherwise as large as allowed.
    """
    halo = min(halo, tile // 4)
    stride = min(stride, tile - 2 * halo)
    step = (tile - 2 * halo) // stride * stride
    count = max(-(-(length - tile) // step), 0) + 1
    if even and count > 1:
        step = min(round_up((length - 2 * halo) / count, stride), step)
        tile = min(round_up(step + 2 * halo, stride), tile) if count * step + 2 * halo >= length else tile
    starts = [index * step for index in range(count)]
    borders = [0, *(start + halo for start in starts[1:]), length]
    return [
        Cut(slice(start, min(start + tile, length)), slice(first, min(last, length)))
        for start, first, last in zip(starts, borders, borders[1:], strict=False)
        if first < length
    ]
