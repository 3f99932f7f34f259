"""`python -m armrt`, for where the `armrt` script is not on the path."""

import sys

from armrt.cli import main

if __name__ == "__main__":
    sys.exit(main())
