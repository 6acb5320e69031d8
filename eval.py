"""`python eval.py ARGS` is `anerf eval ARGS`."""

import sys

from anerf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
