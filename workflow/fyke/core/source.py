"""The location of Fyke's own files."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def bundled(name: str) -> Path:
    """Return a path of the repository's top level, which a wheel carries inside the package."""
    wheel_directory = PACKAGE / "bundle"
    return (wheel_directory if wheel_directory.is_dir() else PACKAGE.parents[1]) / name
