"""`python -m jaxanneal`."""

from jaxanneal.cli import main

main()
