"""The command line: flags and printing."""

from .commands import COMMANDS as COMMANDS
from .entry import main as main
