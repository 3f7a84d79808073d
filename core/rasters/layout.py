"""How a file stores its pixels, and so what it costs GDAL to read a window of it."""

from __future__ import annotations

from dataclasses import dataclass

from osgeo import gdal

from ..arithmetic import round_up
from ..geo.grid import Window

# Formats that can be decoded only from their first row on.
_READ_FROM_THE_TOP = ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP", "JPEGXL", "AAIGrid", "XYZ")
# Wavelet formats, which take some twenty times as long to decode as a compressed TIFF.
_WAVELETS = ("JP2OpenJPEG", "JP2KAK", "JP2ECW", "JP2MrSID", "ECW", "MrSID")
# A read may decode this many times its own pixels before it pays to keep the blocks: compressed ones, and plain ones.
_COMPRESSED_EXCESS, _PLAIN_EXCESS = 2.5, 8
_SPARE_PIXELS = 2**18  # and this many more, so that a chip may take the four ordinary tiles that it touches
_LEAST_CHUNK_SHAPE = (32, 1024)  # Smaller blocks are decoded together, to save calls.


@dataclass(frozen=True)
class Layout:
    """The blocks of a raster file. GDAL decodes whole blocks, however little of them is wanted."""

    whole: Window
    block: tuple[int, int]  # height and width; the whole raster if it is sequential
    is_sequential: bool  # it can be decoded only from its first row on
    is_compressed: bool
    is_wavelet: bool
    is_quicker_whole: bool  # GDAL decodes a PNG of bytes twice as fast if it is asked for all of it
    has_mixed_bands: bool  # a block holds all the bands

    @classmethod
    def of(cls, dataset: gdal.Dataset) -> Layout:
        """Finds the layout of an open raster."""
        driver = dataset.GetDriver().ShortName
        whole = Window(0, 0, dataset.RasterYSize, dataset.RasterXSize)
        structure = dataset.GetMetadata("IMAGE_STRUCTURE")
        width, height = dataset.GetRasterBand(1).GetBlockSize()
        is_compressed = "COMPRESSION" in structure or driver not in ("GTiff", "ENVI", "EHdr", "HFA")
        is_sequential = driver in _READ_FROM_THE_TOP or (driver == "GTiff" and is_compressed and _is_one_strip(dataset))
        return cls(
            whole=whole,
            block=whole.shape if is_sequential else (height, width),
            is_sequential=is_sequential,
            is_compressed=is_compressed,
            is_wavelet=driver in _WAVELETS,
            is_quicker_whole=driver == "PNG" and dataset.GetRasterBand(1).DataType == gdal.GDT_Byte,
            has_mixed_bands=structure.get("INTERLEAVE") == "PIXEL",
        )

    @property
    def chunk(self) -> tuple[int, int]:
        """The height and width of the groups of whole blocks that are decoded and kept together."""
        return round_up(_LEAST_CHUNK_SHAPE[0], self.block[0]), round_up(_LEAST_CHUNK_SHAPE[1], self.block[1])

    def rounded_out(self, window: Window, shape: tuple[int, int]) -> Window:
        """The window, widened to the blocks or chunks of this shape that it touches."""
        height, width = shape
        top, left = window.top // height * height, window.left // width * width
        bottom = min(round_up(window.bottom, height), self.whole.height)
        right = min(round_up(window.right, width), self.whole.width)
        return Window(top, left, bottom - top, right - left)

    def is_costly(self, window: Window) -> bool:
        """Whether reading a window decodes so much that the blocks should be kept for other windows."""
        decoded = self.rounded_out(window, self.block)
        excess = _COMPRESSED_EXCESS if self.is_compressed else _PLAIN_EXCESS
        allowed = excess * window.height * window.width + _SPARE_PIXELS
        return self.is_wavelet or decoded.height * decoded.width > allowed


def _is_one_strip(dataset: gdal.Dataset) -> bool:
    """GDAL shows a long single strip of bytes as blocks of one row, of which only the first is in the file's index."""
    band = dataset.GetRasterBand(1)
    if band.GetBlockSize() != [band.XSize, 1] or not band.GetMetadataItem("BLOCK_OFFSET_0_0", "TIFF"):
        return False
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        return not band.GetMetadataItem(f"BLOCK_OFFSET_0_{band.YSize - 1}", "TIFF")
