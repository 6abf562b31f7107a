"""The one pipeline behind `run`, `search`, `adapt` and Python. It is handed what runs its trials."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from qe_ray.errors import InputError
from qe_ray.formats.predictions import as_table, read_predictions, schema_for, write_predictions
from qe_ray.formats.submissions import FORMATS, Entrant, formats_for, write_submission
from qe_ray.model.builtin import model_folder
from qe_ray.model.store import warn_of_training_words
from qe_ray.storage import Location
from qe_ray.training.folder import lease
from qe_ray.training.folder.manifest import FORMAT_VERSION
from qe_ray.training.folder.origin import origin_of
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.checks import Prepared, SourceFinder, pinned, prepare
from qe_ray.training.preparation.derived import ThisProcess, Workers
from qe_ray.training.preparation.reading import TRAINED_ON
from qe_ray.training.preparation.writing import write_run
from qe_ray.training.recorded import train_here
from qe_ray.training.request import RunRequest
from qe_ray.training.selection.select import Selected, ranked_trials
from qe_ray.training.trial import Listener

log = logging.getLogger(__name__)


class TrialRunner(Protocol):
    def started(self, prepared: Prepared) -> AbstractContextManager[Workers]:
        """Gives the workers that complete the data. The other methods are called within this block."""

    def search(self, run: Run) -> None:
        """Trains the trials that are left."""


class Runner(TrialRunner, Protocol):
    def select(self, run: Run) -> Selected: ...

    def predict(self, prepared: Prepared, split: str) -> None: ...


@dataclass(frozen=True)
class InProcess:
    """A trial for each draw from the space's ranges, one after another."""

    draws: Iterable[dict[str, Any]]
    listener: Listener | None = None

    def started(self, prepared: Prepared) -> AbstractContextManager[Workers]:
        return nullcontext(ThisProcess())

    def search(self, run: Run) -> None:
        train_here(run, self.draws, self.listener)


def prepare_request(request: RunRequest, find: SourceFinder = pinned) -> Prepared:
    """Reads and checks everything, and leaves the run folder as it is."""
    run, space = request.run, request.space
    begins_from = None if run.manifest_file.is_file() else space.run.init
    origin = origin_of(model_folder(begins_from)) if begins_from else None
    data, options = request.dataset, request.read_options
    return prepare(space, data, options, run, request.skip_invalid, origin, preset=request.preset, find=find)


def _retry_if_all_failed(run: Run) -> None:
    """Then the cause was seldom the trials' own, and the user has probably mended it."""
    records = run.records()
    if all(record.state == "failed" for record in records):
        for record in records:
            record.state, record.error = "running", None
            run.save(record)


@contextmanager
def searched(prepared: Prepared, runner: TrialRunner) -> Iterator[None]:
    """Writes the run folder and trains its trials. Within the block, the run is still ours and the runner still up."""
    run = prepared.run
    with lease.hold(run.folder):
        run.folder.sweep_partial()
        with runner.started(prepared) as workers:
            write_run(prepared, workers)
            _retry_if_all_failed(run)
            runner.search(run)
            run.shared_trunks.delete()
            ranked_trials(run)  # Says why, if no trial succeeded.
            yield


def record_selection(run: Run, selected: Selected, target: Location) -> None:
    """The report needs the summary and dev predictions of the run's own ensemble."""
    if target == run.ensemble:
        manifest = selected.manifest
        with_pair = manifest.default_pair is None or any(row.lp != manifest.default_pair for row in selected.dev)
        table = as_table(selected.dev, 0, schema_for(manifest.weights, with_pair))
        write_predictions(run.predictions("dev"), [table], manifest.about)
        run.selection_file.write_json({"format_version": FORMAT_VERSION} | selected.summary)
    warn_of_training_words(target)


def _submit(run: Run, name: str) -> None:
    predictions = read_predictions(run.predictions(name))
    for form in formats_for(predictions):
        try:
            write_submission(predictions, form, run.submissions(name) / form, Entrant())
        except InputError as error:
            log.warning(f"No {form} submission for {name}: {error}")


def _clear_outputs(run: Run) -> None:
    """What an earlier `run` wrote for its splits, one of which may since have been replaced. Other files stay."""
    for name in (run.folder / "submissions").names():
        if (name == "dev" or name.startswith("test")) and run.predictions(name).is_file():
            for form in FORMATS:
                (run.submissions(name) / form).delete()
            if not run.submissions(name).names():
                run.submissions(name).delete()
            if name != "dev":
                run.predictions(name).delete()


def finish(prepared: Prepared, runner: Runner) -> dict[str, Any]:
    """Within `searched`: selects, predicts and submits. Returns the selection's summary."""
    run, tests = prepared.run, sorted(prepared.parts.keys() - set(TRAINED_ON))
    log.info("Selecting the ensemble")
    record_selection(run, selected := runner.select(run), run.ensemble)
    _clear_outputs(run)
    for name in tests:
        runner.predict(prepared, name)
    for name in tests or ["dev"]:
        _submit(run, name)
    return selected.summary
