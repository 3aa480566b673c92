"""`python -m pumice` is the command. `import` and `train` run here, and the rest in the program."""

import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from pumice import _core

# Each module has `main(arguments) -> int`, and needs PyTorch.
_PYTHON_COMMANDS = {"import": "pumice.models._import", "train": "pumice._training"}


def _program() -> Path:
    """A wheel holds it in the package, and a build folder beside `python`."""
    package = Path(_core.__file__).parent
    return (package if (package / "bin").is_dir() else package.parents[1]) / "bin" / "pumice"


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name not in _PYTHON_COMMANDS:
        # Python ignores this signal, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(_program(), ["pumice", *sys.argv[1:]])
    if find_spec("torch") is None:
        print(
            f"pumice: error: '{name}' needs PyTorch, which this Python lacks; "
            f"install it with '{sys.executable} -m pip install torch'",
            file=sys.stderr,
        )
        return 1
    try:
        status: int = import_module(_PYTHON_COMMANDS[name]).main(arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


if __name__ == "__main__":
    sys.exit(main())
