"""`python -m anerf ARGS` is `anerf ARGS`."""

import sys

from anerf.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
