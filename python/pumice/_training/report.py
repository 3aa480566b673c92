"""What `pumice train` prints at its end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pumice._training.classes import Classes
from pumice._training.held_out import Scores


@dataclass(frozen=True)
class Report:
    """`held_out` and `before` have scores by their source: of the model that was kept, and of the
    one that was tuned."""

    output: Path
    classes: Classes
    files: int
    points: int
    steps: int
    best_step: int
    stop_signal: int
    held_out: dict[str, Scores]
    before: dict[str, Scores]

    def json(self) -> dict[str, Any]:
        return {
            "model": str(self.output),
            "classes": self.classes.names,
            "class_codes": list(self.classes.codes.values()),
            "files": self.files,
            "points": self.points,
            "steps": self.steps,
            "best_step": self.best_step,
            "interrupted": self.stop_signal != 0,
            "held_out": {source: scores.summary() for source, scores in self.held_out.items()},
            "before": {source: scores.summary() for source, scores in self.before.items()},
        }

    def text(self) -> str:
        lines = [f"Wrote {self.output}, the model after step {self.best_step} of {self.steps}."]
        if self.best_step == 0:
            lines.append("No step improved on the model that was tuned.")
        for source, scores in self.held_out.items():
            columns = [scores, *([self.before[source]] if self.before else [])]
            rows: list[tuple[str, list[float | None]]] = [
                ("accuracy", [each.accuracy for each in columns]),
                ("mean IoU", [each.mean_iou for each in columns]),
            ]
            rows += [
                (f"IoU of {name}", [each.iou[index] for each in columns])
                for index, name in enumerate(self.classes.names)
            ]
            title = f"Held-out {source}: {scores.points:,} points"
            width = max(len(title), *(len(name) + 2 for name, _ in rows))
            lines += ["", f"{title:{width}}" + ("     now  before" if self.before else "")]
            lines += [f"  {name:{width - 2}}" + "".join(map(_per_cent, row)) for name, row in rows]
        return "\n".join(lines)


def _per_cent(share: float | None) -> str:
    return f"{'-':>8}" if share is None else f"{share:8.1%}"
