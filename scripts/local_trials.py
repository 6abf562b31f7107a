"""Chosen trials, trained in this process and without Ray: for experiments, benchmarks and tests."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from qe_ray.config.files import load_space
from qe_ray.data.split import ReadOptions
from qe_ray.estimator.trial import Corpus, Trial
from qe_ray.runs.preparation import prepare
from qe_ray.runs.records import Run, TrialRecord


def begin(space: str, overrides: Sequence[str], data: Path, out: Path, raw: bool = False) -> tuple[Run, Corpus]:
    loaded = load_space(space, overrides)
    prepared = prepare(loaded, str(data), ReadOptions(pair=loaded.run.pair, raw=raw), Run(str(out)), False)
    prepared.run.write_manifest(prepared.manifest)
    prepared.write()
    return prepared.run, Corpus.of(prepared.run, prepared.parts["train"].segments, prepared.parts["dev"].segments)


def train(run: Run, corpus: Corpus, draws: Iterable[dict[str, Any]]) -> list[TrialRecord]:
    """A trial for each draw from the space's ranges. Those that have finished are not run again."""
    for number, drawn in enumerate(draws):
        record = run.record(number) or TrialRecord(id=number, drawn=drawn)
        if record.state == "running":
            trial = Trial(run, record, corpus)
            while record.state == "running":
                trial.step()
    return run.records()


def markdown(*rows: Sequence[Any]) -> str:
    """The first row is the header."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def first_lines(data: Path, out: Path, **counts: int) -> Path:
    """A copy of the named splits, each cut to its count of sentences."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    for split, count in counts.items():
        for file in data.glob(f"{split}.*"):
            with file.open("rb") as lines:
                (out / file.name).write_bytes(b"".join(list(lines)[:count]))
    return out
