"""How many trials go on one GPU under `resources.gpus: auto`."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from qe_ray.cluster.runtime import preflight
from qe_ray.cluster.runtime.resources import Capacity, live_nodes, slots_on
from qe_ray.config.settings import with_companions
from qe_ray.hardware import Compute
from qe_ray.model.memory import trial_bytes
from qe_ray.training.folder.records import Run

# One trial leaves a large GPU idle while Python prepares its next step. Past a few, they only wait for each other.
_MOST_ON_A_GPU = 4
# With the post-edit beside it, or the source again, a sentence is about this many subwords a word.
_SUBWORDS_PER_WORD = 2
log = logging.getLogger(__name__)


def worth_sharing(nodes: Sequence[dict[str, Any]], cpus: float, trials: int) -> int:
    """Memory aside. Ray fills one GPU before it begins the next, so sharing too freely would leave some idle."""
    kinds = {name for node in nodes for name in node["Resources"] if name.startswith("accelerator_type:")}
    if len(kinds) > 1:
        return 1
    by_cpus = min(slots_on(node, cpus, 0) // node["Resources"]["GPU"] for node in nodes)
    return int(max(1, min(_MOST_ON_A_GPU, by_cpus, trials // sum(node["Resources"]["GPU"] for node in nodes))))


def gpus_per_trial(run: Run, capacity: Capacity) -> float:
    if not (capacity.auto and capacity.gpus):
        return capacity.gpus
    nodes = [node for node in live_nodes() if slots_on(node, capacity.cpus, 1)]
    if not nodes or (sharing := worth_sharing(nodes, capacity.cpus, run.trials_left())) == 1:
        return 1.0
    models, longest = run.models(Compute()), _SUBWORDS_PER_WORD * run.manifest.longest_words
    trials = run.space.structures(also=("adapters.neck", "fine_tune", "train.batch_size"))
    needed = max(
        sum(trial_bytes(own, models.architecture(own.predictor), longest) for own in with_companions([trial]))
        for trial in trials
    )
    memory, _ = preflight.ask_a_gpu()
    if (sharing := max(1, min(sharing, memory // needed))) > 1:
        log.info(f"{sharing} trials share each GPU, at up to {needed / 1e9:.0f} GB each; resources.gpus=1 prevents it")
    return math.floor(100 / sharing) / 100
