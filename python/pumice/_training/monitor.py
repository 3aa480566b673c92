"""Shows progress, keeps the best model, and stops training when it is asked to."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, distributed

from pumice._training.held_out import Scores, score
from pumice._training.model_file import Classifier
from pumice._training.samples import Group

_CHECKS = 10
_SECONDS_BETWEEN_LINES = 0.5, 20
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def say(line: str, is_passing: bool = False) -> None:
    """On a terminal, the next line replaces one that is passing."""
    start, end = ("\r\x1b[K", "" if is_passing else "\n") if sys.stderr.isatty() else ("", "\n")
    print(
        start + "".join(c if c.isprintable() else " " for c in line),
        end=end,
        file=sys.stderr,
        flush=True,
    )


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class Monitor:
    """Only the process with an `output` prints and writes. `held_out` has groups by source."""

    def __init__(
        self,
        classifier: Classifier,
        steps: int,
        held_out: dict[str, list[Group]],
        example: Group,
        output: Path | None,
    ) -> None:
        self._classifier, self._steps, self._output = classifier, steps, output
        self._held_out, self._example = held_out, example
        self.step = 0
        self.stop_signal = 0
        self.best_step: int | None = None
        self.best: dict[str, Scores] = {}
        self._losses: list[Tensor] = []
        self._started = self._last_line = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C then ends training after its step, and never in the middle of a write."""

        def note(number: int, _frame: object) -> None:
            self.stop_signal = number

        before = [signal.signal(number, note) for number in _STOP_SIGNALS]
        try:
            yield
        finally:
            for number, handler in zip(_STOP_SIGNALS, before, strict=True):
                signal.signal(number, handler)

    def after_step(self, step: int, loss: Tensor) -> bool:
        self.step = step
        self._losses.append(loss)
        stop = self.stop_signal
        if distributed.is_initialized():
            # Every process must leave the loop after the same step.
            agreed = torch.tensor(stop, device=loss.device)
            distributed.all_reduce(agreed, distributed.ReduceOp.MAX)
            stop = int(agreed)
            self.stop_signal = self.stop_signal or stop
        is_due = step * _CHECKS // self._steps > (step - 1) * _CHECKS // self._steps
        pause = _SECONDS_BETWEEN_LINES[not sys.stderr.isatty()]
        if self._output is None:
            self._losses.clear()
        elif is_due or stop:
            say(self._progress() + self.check())
        elif time.monotonic() - self._last_line > pause:
            say(self._progress(), is_passing=True)
        return not stop

    def scores(self) -> dict[str, Scores]:
        model = self._classifier
        was_training = model.network.training
        model.network.eval()
        found = {
            source: score(model.network, groups, model.classes, model.voxel_size)
            for source, groups in self._held_out.items()
        }
        model.network.train(was_training)
        return found

    def check(self) -> str:
        """Writes the model unless an earlier one was better, and says how it did."""
        assert self._output is not None
        found = self.scores()
        is_best = _merit(found) >= _merit(self.best)
        if is_best:
            self._classifier.save(self._output, self._example)
            self.best, self.best_step = found, self.step
        words = "".join(f", mean IoU {100 * s.mean_iou:.1f} on {name}" for name, s in found.items())
        return words + (", saved" if is_best else "")

    def _progress(self) -> str:
        loss = float(torch.stack(self._losses).mean())
        self._losses.clear()
        self._last_line = time.monotonic()
        spent = self._last_line - self._started
        left = spent * (self._steps - self.step) / self.step
        times = f"{_clock(spent)} spent, {_clock(left)} left"
        return f"step {self.step} of {self._steps}, {times}: loss {loss:.4f}"


def _merit(scores: dict[str, Scores]) -> float:
    """Generated scenes do not count. They never run out, so a later model is better on them, and
    the noise in their score would now and then keep an earlier one."""
    return scores["tiles"].mean_iou if "tiles" in scores else 0
