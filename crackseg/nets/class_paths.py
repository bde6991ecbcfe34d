"""Class paths of the bundled nets, as stored in configs, results and model files."""

from crackseg import nets


def normalize_class_path(class_path: str) -> str:
    """Expand `crackseg.nets.SEADUNet` to `crackseg.nets.sead.SEADUNet`. Keep any other path.

    jsonargparse dumps a path as it was given, and expands a bare class name to the shortest path.
    Stored files are compared and grouped by the path of the defining module.
    """
    package, _, name = class_path.rpartition(".")
    if package != nets.__name__ or name not in dir(nets):
        return class_path
    return f"{getattr(nets, name).__module__}.{name}"
