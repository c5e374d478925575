"""Prepares an image for a model: upright, small, opaque, and with no metadata."""

import io
from pathlib import Path

import pi_heif
from PIL import AvifImagePlugin, Image, ImageChops, ImageOps, ImageStat

from agentserve.documents.types import (
    LONGEST_SIDE,
    MAX_PICTURE_BYTES,
    MAX_PIXELS,
    Picture,
    Unreadable,
)

# Pillow knows many more, and hands some of those to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_PHOTOS = ("JPEG", "MPO", "AVIF", "HEIF")
_JPEG_QUALITIES = (88, 70, 45, 20)
_NEARLY_WHITE = 12


def read(path: Path) -> Picture:
    # A thread for each core would use up the memory limit on a large machine.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    pi_heif.register_heif_opener(thumbnails=False, decode_threads=1)
    Image.MAX_IMAGE_PIXELS = None  # The check below has a clearer message.
    with Image.open(path, formats=_FORMATS) as original:
        if original.width * original.height > MAX_PIXELS:
            raise Unreadable(
                "too_large",
                f"has {original.width:,} by {original.height:,} pixels, and the limit is "
                f"{MAX_PIXELS // 10**6} million in all. Send a smaller picture.",
            )
        # A camera's second frame is a preview or a map of depth.
        frames = 1 if original.format in _PHOTOS else getattr(original, "n_frames", 1)
        original.draft(None, (LONGEST_SIDE, LONGEST_SIDE))  # A JPEG then decodes at a lower scale.
        ImageOps.exif_transpose(original, in_place=True)
        image = _in_plain_colours(original)
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
        image = _opaque(image)
        image.info = {}
        data, media_type = _encoded(image, is_photo=original.format in _PHOTOS)
        return Picture(data, media_type, image.width, image.height, frames)


def _in_plain_colours(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Converting deep greys would clip every value past 255 to white.
        deep = image.convert("F")
        peak = deep.getextrema()[1]
        assert isinstance(peak, float)
        return deep.point(lambda value: value * (255 / (peak or 1))).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in "1L" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Image.Image) -> Image.Image:
    """Servers drop transparency, and black ink on nothing would then be black on black."""
    if image.mode != "RGBA":
        return image.convert("RGB")
    alpha = image.getchannel("A")
    darkness = ImageChops.multiply(ImageOps.invert(image.convert("L")), alpha)
    is_white_ink = ImageStat.Stat(darkness).extrema[0][1] < _NEARLY_WHITE and alpha.getbbox()
    page = Image.new("RGB", image.size, "dimgray" if is_white_ink else "white")
    page.paste(image, mask=alpha)
    return page


def _encoded(image: Image.Image, is_photo: bool) -> tuple[bytes, str]:
    """A screenshot or a chart stays lossless where that is small enough, to keep its text sharp."""
    if not is_photo and len(data := _saved(image, "PNG")) <= MAX_PICTURE_BYTES:
        return data, "image/png"
    for quality in _JPEG_QUALITIES:
        if len(data := _saved(image, "JPEG", quality=quality)) <= MAX_PICTURE_BYTES:
            break
    return data, "image/jpeg"


def _saved(image: Image.Image, format: str, **options: int) -> bytes:
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()
