"""Fuzz native Linux programs as they are."""

__version__ = "0.1.0"
