"""A file's bytes as text."""

import io
import json


def decoded(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends. Raises UnicodeDecodeError for anything else."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
