"""A retraining's progress: a bar on a terminal, and plain lines in a log."""

from rich import progress as bars

from ivfml.cli.console import err, warn
from ivfml.operations.retraining.progress import Progress
from ivfml.operations.retraining.registering import Retrained


class Watcher(Progress):
    def __init__(self) -> None:
        self.bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn("{task.completed:.0f}/{task.total:.0f}"),
            bars.TimeElapsedColumn(),
            console=err,
            transient=True,
            refresh_per_second=4,
            disable=not err.is_terminal,
        )

    def stage(self, text: str, steps: int | None = None) -> None:
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self.bar.add_task(text, total=steps)
        if self.bar.disable and steps != 0:
            err.print(text)

    def step(self, result: Retrained | None = None) -> None:
        (task,) = self.bar.tasks
        self.bar.advance(task.id)
        if self.bar.disable and result:
            err.print(f"  {task.completed:.0f}/{task.total:.0f} {result.clinic} {result.family}: {result.verdict}")

    def notice(self, text: str) -> None:
        warn(text)
