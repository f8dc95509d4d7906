"""All of Kernel Race's measurement logic. This package is not a public API."""

__version__ = "0.4.0"
