"""File extensions and signatures of image and video formats, and the size limit."""

import re
from contextlib import suppress
from pathlib import Path


def _parse_suffixes(extensions: str) -> frozenset[str]:
    return frozenset(f".{extension}" for extension in extensions.split())


JPEG_SUFFIXES = _parse_suffixes("jfi jfif jif jpe jpeg jpg mpo pjp pjpeg")
IMAGE_SUFFIXES = JPEG_SUFFIXES | _parse_suffixes(
    "apng avif bmp btf dds dib exr gif hdp heic heif hif j2c j2k jls jp2 jpc jpf jpx jxl jxr "
    "pbm pcx pfm pgm png pnm ppm psd qoi ras sgi tf8 tga tif tiff wdp webp"
)
RAW_SUFFIXES = _parse_suffixes(
    "3fr ari arq arw bay cap cr2 cr3 crw dcr dcs dng drf eip erf fff gpr iiq k25 kdc mdc mef mos "
    "mrw nef nrw orf ori pef ptx pxn raf raw rw2 rwl rwz sr2 srf srw x3f"
)
VIDEO_SUFFIXES = _parse_suffixes(
    "360 3g2 3gp asf avi avifs braw crm divx dv f4v flv h264 h265 heics heifs hevc insv lrf lrv "
    "m2t m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpe mpeg mpg mts mxf ogv osv qt r3d rm rmvb tod ts "
    "vob webm wmv y4m"
)
UNSUPPORTED_IMAGE_SUFFIXES = _parse_suffixes(
    "bpg dcm ecw emf eps fit fits flif ico insp jps jxs kra nitf ntf ora pam pcd psb sid svg wmf "
    "xcf"
)
# Overviews, masks and thumbnails that belong to another file.
SIDECAR_SUFFIXES = _parse_suffixes("msk ovr thm")

TIFF_SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]")
HEIF_SIGNATURE = re.compile(rb"....ftyp(he[iv][cxms]|mif1|msf1)", re.DOTALL)
IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|\0\0\0\x0c(jP  |JXL )|"
    rb"....ftyp(avi[fs]|he[iv][cxms]|mif1|msf1)|#\?RADIANCE|" + TIFF_SIGNATURE.pattern,
    re.DOTALL,
)
VIDEO_SIGNATURE = re.compile(
    rb"....ftyp(iso.|mp4.|qt  |M4V |3g..|avc1|XAVC|MSNV)|RIFF....AVI |\x1a\x45\xdf\xa3|"
    rb"\0\0\x01[\xb3\xba]|\x30\x26\xb2\x75|FLV\x01",
    re.DOTALL,
)
SIGNATURE_LENGTH = 32

RAW_REASON = "Camera RAW files are not read. Export it as JPEG or TIFF."
VIDEO_REASON = "Videos are not read. Export the frames as JPEG or PNG."

MAX_PIXELS = 250_000_000
TOO_LARGE = f"has more than {MAX_PIXELS // 10**6} megapixels. Split it into tiles."


def get_unsupported_reason(path: Path) -> str | None:
    """Return the cause and remedy if the extension is of an unsupported image or video format."""
    suffix = path.suffix.lower()
    if suffix in RAW_SUFFIXES:
        return RAW_REASON
    if suffix in VIDEO_SUFFIXES:
        return VIDEO_REASON
    if suffix in UNSUPPORTED_IMAGE_SUFFIXES:
        return f"The {suffix} format is not read. Export it as JPEG, PNG or TIFF."
    return None


def get_skip_reason(path: Path) -> str | None:
    """Return why a file without an image extension is not read, if it is an image or a video."""
    if reason := get_unsupported_reason(path):
        return reason
    signature = b""
    if path.is_file() and path.suffix.lower() not in SIDECAR_SUFFIXES:
        with suppress(OSError), path.open("rb") as file:
            signature = file.read(SIGNATURE_LENGTH)
    if VIDEO_SIGNATURE.match(signature):
        return VIDEO_REASON
    if IMAGE_SIGNATURE.match(signature):
        return "It is an image without an image extension. Rename it, or pass its own path."
    return None
