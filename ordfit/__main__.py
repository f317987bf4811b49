"""`python -m ordfit`."""

from ordfit.cli import main

main()
