"""The installed `kernelrace` command. In a wheel, this folder also holds kernels, pages and app.py."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    from kernels import cli

    cli.main("kernelrace")
