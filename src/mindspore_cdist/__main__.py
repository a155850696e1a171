"""`python -m mindspore_cdist` is the `mindspore-cdist` command."""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
