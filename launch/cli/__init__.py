"""The command line: flags and printing."""

from .entry import main as main
