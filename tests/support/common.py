"""Small things that many tests need."""

import contextlib
import io
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from qe_ray import cli
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import pin
from qe_ray.config.keys import build
from qe_ray.config.settings import TrialSettings
from qe_ray.data.split import ReadOptions, Split
from qe_ray.hardware import Compute

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the MLQE-PE data in ../shared/data")
PAPER_TASKS = ("words", "gaps", "source", "hter")
SCORES = ("hter", "hter_std", "mt_probs", "gap_probs", "src_probs")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refused(self, *causes):
        assert self.code == 2, self.err
        for cause in causes:
            assert cause in self.err


def command(*arguments):
    """A command that needs no Ray, in this process. Reaching for Ray fails the test."""
    out, err, log = io.StringIO(), io.StringIO(), logging.getLogger("qe_ray")
    with (
        mock.patch.object(sys, "argv", ["qe-ray", *map(str, arguments)]),
        mock.patch("qe_ray.cluster.runtime.session.connect", side_effect=AssertionError("Ray was started")),
        mock.patch.multiple(log, handlers=[], propagate=True),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    return Outcome(ended.value.code, out.getvalue(), err.getvalue())


def write_split(prefix, **files):
    for ending, lines in files.items():
        Path(f"{prefix}.{ending}").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return prefix


def lines_of(file):
    return Path(file).read_text("utf-8").split("\n")[:-1]


def edit_line(file, number, text):
    lines = lines_of(file)
    lines[number - 1] = text
    Path(file).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def segments_of(prefix):
    return list(Split(str(prefix), ReadOptions(pair="en-de")).segments())


def rows_of(prefix):
    columns = {name: lines_of(f"{prefix}.{name}") for name in ("src", "mt", "ppe")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def models_of(path, precision="fp32", pair="en-de"):
    return PinnedModels({"tiny": pin(str(path))}, pair, Compute(precision=precision))


def settings_of(**values):
    """Write a key's dot as two underscores."""
    return build(TrialSettings, {"predictor": "tiny"} | {key.replace("__", "."): v for key, v in values.items()})


def write_table(file, rows):
    """JSON Lines. Returns the file."""
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return file


def assert_same_scores(first, second, tolerance=1e-5):
    for one, other in zip(first, second, strict=True):
        assert (one.src_tokens, one.mt_tokens) == (other.src_tokens, other.mt_tokens)
        for name in SCORES:
            np.testing.assert_allclose(getattr(one, name), getattr(other, name), atol=tolerance)
