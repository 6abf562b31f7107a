"""A training step of `multilingual`, beside the same adapters through PEFT on transformers.

pip install peft
python -m scripts.benchmarks.low_rank data/en-de

Both take the same batches, in bf16 where the hardware has it, and we also in int8. The baseline has one linear head;
we have all ours.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from qe_ray.config.files import load_space
from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.features.batch import encode
from qe_ray.hardware import Compute
from qe_ray.training.folder.records import TrialRecord
from qe_ray.training.recorded import RecordedTrial, TrainingData
from qe_ray.training.trial import Trial
from scripts.benchmarks.common import begin, first_lines, markdown, timed

WARM_UP, STEPS = 2, 8


def peft_steps(settings: TrialSettings, compute: Compute, batches: Sequence[list[list[int]]]) -> Iterator[None]:
    """As lean as ours: no layer above the one that is read, no dropout, and frozen weights in the short format."""
    sizes = {"num_hidden_layers": settings.layer, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    frozen = AutoModel.from_pretrained(settings.predictor, add_pooling_layer=False, dtype=compute.dtype, **sizes)
    adapters = LoraConfig(
        r=settings.adapters.rank,
        target_modules=["query", "key", "value", "dense"],
        layers_to_transform=list(range(settings.layer - int(settings.adapters.layers), settings.layer)),
    )
    model = get_peft_model(frozen, adapters).to(compute.device).train()
    head, padding = torch.nn.Linear(frozen.config.hidden_size, 1, device=compute.device), frozen.config.pad_token_id
    optimizer = torch.optim.AdamW([*(p for p in model.parameters() if p.requires_grad), *head.parameters()], fused=True)
    for rows in batches:
        ids = pad_sequence(list(map(torch.tensor, rows)), True, padding).to(compute.device)
        with torch.autocast(compute.device.type, compute.dtype, compute.dtype != torch.float32):
            loss = head(model(ids, attention_mask=ids != padding).last_hidden_state).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield


def seconds_a_step(steps: Iterator[object], compute: Compute) -> float:
    def take(count: int) -> None:
        assert len(list(itertools.islice(steps, count))) == count
        torch.ones(1, device=compute.device).item()

    take(WARM_UP)
    return timed(lambda: take(STEPS))[0] / STEPS


def begun(data: Path, out: Path, precision: str) -> tuple[Trial, list[Segment]]:
    run = begin(load_space("multilingual", ["pair=en-de", "whiten=false", f"train.precision={precision}"]), data, out)
    stored = TrainingData(run)
    return RecordedTrial(run, TrialRecord(id=0, drawn={}), stored).trial, list(stored.train.corpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="wmt20 en-de")
    given, compute, seconds = parser.parse_args(), Compute.here(training=True), {}
    with tempfile.TemporaryDirectory() as scratch:
        data = first_lines(given.data, Path(scratch, "data"), train=1000, dev=16)
        for file in data.glob("*.ppe"):
            file.unlink()
        for precision in dict.fromkeys([Compute.here("int8", training=True).precision, compute.precision]):
            trial, segments = begun(data, Path(scratch, precision), precision)
            seconds[precision] = seconds_a_step(trial.steps(0), compute)
        models, settings = trial.estimator.models, trial.settings
        batches = [[encode(models, settings, segments[at]).encoder for at in batch] for batch in trial.batches(0)]
        theirs = seconds_a_step(peft_steps(settings, compute, batches), compute)
    lines = ([name, f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.2f}"] for name, ours in seconds.items())
    print(markdown(["a step", f"PEFT in {compute.precision}", "qe-ray", "ratio"], *lines))


if __name__ == "__main__":
    main()
