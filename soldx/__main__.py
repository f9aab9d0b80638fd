"""`python -m soldx` is the `soldx` command."""

from ._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
