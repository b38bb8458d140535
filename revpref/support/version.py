"""The release number."""

__version__ = "1.3.0"
