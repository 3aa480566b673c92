"""The `pumice` command of a wheel. It lies outside the package, so that NumPy need not load."""

import os
import signal
import sys


def main() -> int:
    if sys.argv[1:2] in (["import"], ["train"]):
        import pumice.__main__

        return pumice.__main__.main()
    program = os.path.join(os.path.dirname(__file__), "pumice", "bin", "pumice")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["pumice", *sys.argv[1:]])
