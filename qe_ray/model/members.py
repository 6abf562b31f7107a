"""Stored weights as estimators that predict."""

from collections.abc import Sequence

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tensors import read_tensors
from qe_ray.config.settings import TrialSettings
from qe_ray.model.estimator import Estimator
from qe_ray.storage import Location


def load_member(settings: TrialSettings, file: Location, models: PinnedModels) -> Estimator:
    estimator = Estimator(settings, models)
    estimator.load_weights(read_tensors(file), str(file))
    return estimator.freeze()


def load_members(settings: Sequence[TrialSettings], files: Sequence[Location], models: PinnedModels) -> list[Estimator]:
    """One that alone has low-rank adapters on its predictor is merged. Several would each need the matrices."""
    members = [load_member(own, file, models) for own, file in zip(settings, files, strict=True)]
    adapted = [own.predictor for own in settings if own.adapters.rank]
    for member in members:
        if adapted.count(member.settings.predictor) == 1:
            member.merge()
    return members
