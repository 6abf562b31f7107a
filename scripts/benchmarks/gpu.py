"""Training and 14-member prediction in bf16, on a random predictor of the paper's size. No Ray and no download.

    python scripts/benchmark_gpu.py [--sentences N]

Hardware without bf16 runs fp32. Without a GPU it runs on the CPU, which shows only that it works.
"""

import argparse
import io
import itertools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from local_trials import begin, markdown
from qe_ray.model.features import Features
from transformers import MarianConfig, MarianMTModel

from qe_ray.config.settings import TASKS
from qe_ray.data.dataset import SAMPLE
from qe_ray.estimator.model import Estimator
from qe_ray.estimator.trial import Trial
from qe_ray.hardware import device
from qe_ray.runs.records import TrialRecord

MEMBERS = 14
# fairseq's WMT19 En-De model: 270M parameters. Marian has the same layers.
SIZE = {"vocab_size": 42_024, "d_model": 1024, "encoder_ffn_dim": 8192, "decoder_ffn_dim": 4096} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in {"layers": 6, "attention_heads": 16}.items()
}


def sample(ending: str) -> list[str]:
    return (SAMPLE / f"train.{ending}").read_text("utf-8").splitlines()


def write_predictor(folder: Path) -> None:
    config = MarianConfig(pad_token_id=2, decoder_start_token_id=2, eos_token_id=0, **SIZE)
    MarianMTModel(config).save_pretrained(folder)
    model, text = io.BytesIO(), iter(sample("src") + sample("mt") + sample("pe"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=text, model_writer=model, model_type="bpe", vocab_size=2500, minloglevel=2
    )
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokens = ["</s>", "<unk>", "<pad>", *map(pieces.id_to_piece, range(3, len(pieces)))]
    (folder / "vocab.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "MarianTokenizer"}))


def write_data(folder: Path, sentences: int) -> None:
    """Two of the sample's sentences are about as long as one of WMT's."""
    folder.mkdir()
    for ending, taken_from in {"src": "src", "mt": "mt", "pe": "pe", "ppe": "mt", "source_tags": "source_tags"}.items():
        lines = itertools.cycle(
            f"{first} {second}\n" for first, second in itertools.permutations(sample(taken_from), 2)
        )
        for split, count in {"train": sentences, "dev": 8}.items():
            (folder / f"{split}.{ending}").write_text("".join(itertools.islice(lines, count)), "utf-8")


def measure(folder: Path, sites: str) -> list[str]:
    space = {"pair": "en-de", "predictor": str(folder / "model"), "adapters.neck": "thin", "train.precision": "auto"}
    (folder / "space.yaml").write_text(json.dumps(space))
    run, corpus = begin(str(folder / "space.yaml"), [f"adapters.sites={sites}"], folder / "data", folder / sites)
    trial, segments = Trial(run, TrialRecord(id=0, drawn={}), corpus), corpus.train.segments
    trial.step()
    trial.step()
    members = [Estimator(trial.settings, trial.models, TASKS) for _ in range(MEMBERS)]
    for member in members:
        member.load_state_dict(trial.estimator.state_dict())
    started = time.perf_counter()
    outputs = Features(segments, None).outputs(members)
    predicting = time.perf_counter() - started
    assert all(np.isfinite(np.hstack(rows)).all() for member in outputs for rows in member.values())
    seconds = [*(epoch["seconds"] for epoch in trial.record.epochs), predicting]
    return [sites, *(f"{len(segments) / each:.1f}" for each in seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sentences", type=int, default=4096 if torch.cuda.is_available() else 16)
    sentences = parser.parse_args().sentences
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["QE_RAY_CACHE"] = str(folder / "cache")
        write_predictor(folder / "model")
        write_data(folder / "data", sentences)
        rows = [measure(folder, sites) for sites in ("2", "all")]
    print(f"Sentences a second on {torch.cuda.get_device_name() if device().type == 'cuda' else 'the CPU'}")
    print(markdown(["adapters.sites", "first epoch", "second epoch", f"predicting, {MEMBERS} members"], *rows))


if __name__ == "__main__":
    main()
