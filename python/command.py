#!python
"""The loadstone command of a self-contained wheel: the program lies beside its libraries."""

import os
import signal
import sys
from importlib.util import find_spec

package = find_spec("loadstone")  # It is not imported, so neither is numpy.
if package is None or package.origin is None:
    sys.exit("loadstone: the loadstone package is not on Python's path")
# Python ignores SIGPIPE, and the program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(os.path.dirname(package.origin) + ".scripts/loadstone", sys.argv)
