"""Progress on standard error: one line that rewrites itself in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Sequence

from qe_ray.config.space import VARIANTS
from qe_ray.training.folder.records import TrialRecord

_LOG_SECONDS = 10


class StatusLine:
    def __init__(self) -> None:
        self._shown, self._text = -float("inf"), ""
        self._first: tuple[float, int] | None = None

    def show(self, text: str, last: bool = False) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="\n" if last else "", file=sys.stderr, flush=True)
        elif text != self._text and (last or time.monotonic() - self._shown >= _LOG_SECONDS):
            print(text, file=sys.stderr, flush=True)
            self._shown, self._text = time.monotonic(), text

    def count(self, verb: str, done: int, total: int, unit: str = "sentences") -> None:
        """The rate is taken from the first count on, since that one also waited for workers and weights."""
        now, text = time.monotonic(), f"{verb} {done:,} of {total:,} {unit}"
        since, before = self._first = self._first or (now, done)
        if before < done < total:
            text += f", {time_left((now - since) * (total - done) / (done - before))}"
        self.show(text, done == total)


def time_left(seconds: float) -> str:
    return f"about {max(1, seconds):.0f} s left" if seconds < 100 else f"about {seconds / 60:.0f} min left"


def _evaluations_an_epoch(records: Sequence[TrialRecord]) -> int | None:
    """Unknown until some trial has ended an epoch, since `train.eval_steps` adds evaluations within one."""
    ends = (count for r in records for count, entry in enumerate(r.epochs, 1) if not entry.get("step"))
    return next(ends, None)


def search_status(records: Sequence[TrialRecord], trials: int, epochs: int, slots: int, variants: int = 1) -> str:
    ended = [record for record in records if record.state != "running"]
    stopped, failed = sum(r.stopped_early for r in ended), sum(r.state == "failed" for r in ended)
    text = f"Trials: {len(ended)} of {trials} done ({stopped} stopped early, {failed} failed)"
    text += f", {len(records) - len(ended)} running"
    text += next((f" ({r.activity})" for r in records if r.state == "running" and r.activity), "")
    if scores := [record.score for record in records if record.score is not None]:
        text += f"; best {max(scores):.4f}"
        # Each worker's first evaluation also builds the trunk, which takes many times as long.
        seconds = sorted(epoch["seconds"] for record in records for epoch in record.epochs)[: -min(slots, trials)]
        an_epoch = _evaluations_an_epoch(records) or 0
        # One variant may take many times as long as another, so each must have been timed.
        is_timed = variants == 1 or len({str(record.drawn.get(VARIANTS)) for record in ended}) >= variants
        if is_timed and seconds and len(ended) < trials and (ended or an_epoch):
            saving = sum(record.saving_seconds for record in records) / sum(len(record.epochs) for record in records)
            each = sum(seconds) / len(seconds) + saving
            typical = sum(len(record.epochs) for record in ended) / len(ended) if ended else epochs * an_epoch
            to_come = typical * (trials - len(ended)) - sum(len(r.epochs) for r in records if r.state == "running")
            text += f"; {time_left(max(1, to_come) * each / min(slots, trials - len(ended)))}"
    return text
