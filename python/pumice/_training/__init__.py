"""`pumice train`: trains a classifier on a folder of classified clouds."""

import json
import signal

import torch

from pumice._training import options, session
from pumice._training.monitor import say
from pumice.torch import ExportError


def _fail(message: str, status: int = 1) -> int:
    say(f"pumice: error: {message}")
    return status


def main(arguments: list[str]) -> int:
    """Takes the words after `train`, and returns the exit status."""
    try:
        chosen = options.parse(arguments)
        report = session.run(chosen)
    except SystemExit as stop:
        return int(stop.code or 0)
    except options.UsageError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"'{error.filename}': {error.strerror}" if error.filename else str(error))
    except (ValueError, ExportError) as error:
        return _fail(str(error))
    except (MemoryError, torch.OutOfMemoryError) as error:
        return _fail(f"{str(error) or 'out of memory'}; a smaller --batch needs less")
    except KeyboardInterrupt:
        return _fail("interrupted before training began", 128 + signal.SIGINT)
    if report is None:
        return 0
    print(json.dumps(report.json()) if chosen.json else report.text())
    return 128 + report.stop_signal if report.steps < chosen.steps else 0
