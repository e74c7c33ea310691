"""`python -m lifecycle`."""

from ._cli import main

main(prog_name="lifecycle")
