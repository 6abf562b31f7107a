"""Training writes only into a folder that is new, empty or its own."""

from collections.abc import Collection

from qe_ray.data.guard import refuse_others, visible_names
from qe_ray.errors import InputError
from qe_ray.model.store import MANIFEST, OWN_FILE, read_manifest
from qe_ray.storage import Location
from qe_ray.training.folder import lease
from qe_ray.training.folder.records import Run


def check_new_run(run: Run, init_files: Collection[str], mlflow: str | None) -> None:
    """A start that was killed before it wrote run.json may have left its lease, `init` and MLflow's folder."""
    others = visible_names(run.folder) - lease.files_in(run.folder)
    if run.init.is_dir() and visible_names(run.init) <= set(init_files):
        others.discard(run.init.name)
    if mlflow and Location.of(mlflow).parent == run.folder:
        others.discard(Location.of(mlflow).name)
    refuse_others(run.folder, others, "a run folder")


def check_ensemble_target(run: Run, target: Location) -> None:
    """An ensemble may take the place of an earlier one from the same run."""
    if target.resolved() == run.ensemble.resolved():
        # A live run will write it too.
        lease.refuse_if_live(run.folder)
        return
    if MANIFEST not in (names := visible_names(target)):
        refuse_others(target, [name for name in names if not OWN_FILE.fullmatch(name)], "an ensemble")
        return
    member = read_manifest(target).members[0]
    weights = run.weights_file(member.trial)
    if not weights.is_file() or weights.read_bytes() != (target / member.file).read_bytes():
        raise InputError(f"{target}: holds an ensemble from another run; delete it, or choose another --out")
