"""The camera model, capture time and GPS position from EXIF data."""

from contextlib import suppress
from pathlib import Path

from PIL.ExifTags import GPS, IFD, Base

from crackseg.io.readers.dispatch import open_image


def read_camera_metadata(path: Path) -> dict[str, str]:
    with open_image(path) as reader:
        exif = reader.read_exif()
        gps, timestamp = (
            exif.get_ifd(IFD.GPSInfo),
            exif.get_ifd(IFD.Exif).get(Base.DateTimeOriginal),
        )
        camera_model = exif.get(Base.Model)
    metadata = {"camera": camera_model, "taken": timestamp and str(timestamp).replace(":", "-", 2)}
    for name, tag in (("latitude", GPS.GPSLatitude), ("longitude", GPS.GPSLongitude)):
        with suppress(KeyError, TypeError, ValueError):  # absent, or written without a GPS fix
            degrees, minutes, seconds = map(float, gps[tag])
            sign = -1 if gps[tag - 1] in ("S", "W") else 1
            metadata[name] = f"{sign * (degrees + minutes / 60 + seconds / 3600):.6f}"
    return {
        name: str(value).strip("\0 ")
        for name, value in metadata.items()
        if value and value != "nan"
    }
