"""The entry point of `python -m salprep`."""

from salprep.cli import main

main()
