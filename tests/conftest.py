import logging
import os
import shutil
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import torch
import yaml
from hypothesis import settings
from pyarrow import fs
from support import tiny
from support.chat import ChatServer
from support.common import command, lines_of, write_split
from support.processes import free_port
from support.runs import first_lines, train

from qe_ray import storage
from qe_ray.backbones.sources import pin
from qe_ray.data.dataset import SAMPLE
from qe_ray.errors import InputError

settings.register_profile("quick", max_examples=80, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["QE_RAY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def threads_are_left_as_found():
    """Tests compare weights bit for bit with those of an earlier fixture, and threads decide the order of sums."""
    before = torch.get_num_threads()
    yield
    left = torch.get_num_threads()
    torch.set_num_threads(before)
    assert left == before


@pytest.fixture(scope="session")
def predictor_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictors")
    return cache(lambda family: tiny.build(family, folder / family))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The sample with all its labels, and as pseudo-PE the post-edit without its second word."""
    folder = tmp_path_factory.mktemp("data")
    for split in ("train", "dev", "test"):
        assert command("label", SAMPLE / split, "--out", folder / split).code == 0
        shutil.copy(SAMPLE / f"{split}.source_tags", folder)
        words = map(str.split, lines_of(folder / f"{split}.pe"))
        write_split(folder / split, ppe=[" ".join(line[:1] + line[2:]) for line in words])
    return folder


@pytest.fixture
def own_data(data, tmp_path):
    return shutil.copytree(data, tmp_path / "data")


@pytest.fixture(scope="session")
def space(tmp_path_factory):
    file = tmp_path_factory.mktemp("space") / "tiny.yaml"
    content = {
        "pair": "en-de",
        "predictor": str(tiny.FAIRSEQ),
        "input": "forced",
        "adapters": {"sites": 1, "neck": ["thin", "same", "thick"]},
        "evidence": {"edit_hints": True, "edit_rates": True, "surface": True},
        "context": {"width": 8},
        "loss": {"hter": {"loguniform": [1, 10]}},
        "train": {"epochs": 3, "learning_rate": 0.01, "seed": {"randint": [0, 999]}, "post_edit": "pseudo"},
        "search": {"trials": 4, "random_trials": 2, "grace_epochs": 1},
        "ensemble": {"size": 3},
    }
    file.write_text(yaml.safe_dump(content))
    return str(file)


@pytest.fixture(scope="session")
def draws():
    necks = ["thin", "same", "thick", "thin"]
    return [{"adapters.neck": neck, "loss.hter": 2.0 + at, "train.seed": at} for at, neck in enumerate(necks)]


@pytest.fixture(scope="session")
def trained(space, data, draws, tmp_path_factory):
    """A run folder with four trials and an ensemble of three. Tests that change it take `own_run`."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    train(space, [], data, folder, draws)
    assert command("select", folder).code == 0
    return folder


@pytest.fixture
def own_run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture(scope="session")
def pairs_space(space, predictor_path, tmp_path_factory):
    """With a predictor that takes any pair."""
    content = yaml.safe_load(Path(space).read_text()) | {"predictor": str(predictor_path("xlmr")), "input": "baseline"}
    (file := tmp_path_factory.mktemp("space") / "pairs.yaml").write_text(yaml.safe_dump(content))
    return str(file)


@pytest.fixture(scope="session")
def pairs_data(data, tmp_path_factory):
    """A folder a pair, with DA out of 100. The second pair's name is a pretence, and it has half the training rows."""
    folder = tmp_path_factory.mktemp("pairs")
    for pair, rows in {"en-de": 96, "en-cs": 48}.items():
        own = first_lines(data, folder / pair, train=rows, dev=32, test=rows // 6)
        for split in ("train", "dev", "test"):
            write_split(own / split, da=[100 - 90 * float(hter) for hter in lines_of(own / f"{split}.hter")])
    return folder


@pytest.fixture(scope="session")
def reviewer(pairs_space, pairs_data, draws, tmp_path_factory):
    """An ensemble of one, made as the built-in models are."""
    folder = tmp_path_factory.mktemp("reviewer") / "run"
    reading = ["pair=any", "running_text=true", "whiten=true", "evidence.edit_hints=false", "evidence.edit_rates=false"]
    heads = ["context.contrast=true", "context.peaks=true", "loss.da=1", "train.epochs=1"]
    rounding = ["train.precision=int8", "ensemble.precision=int8", "augment.post_edits=1"]
    train(pairs_space, reading + heads + rounding, pairs_data, folder, draws[:1])
    assert command("select", folder).code == 0
    return folder / "ensemble"


@pytest.fixture(scope="session")
def small():
    try:
        pin("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    except InputError as error:
        pytest.skip(f"needs the model hub: {error}")
    return "multilingual-small"


@pytest.fixture(scope="module")
def s3():
    """An S3 server on loopback, with the bucket `bucket`. Gives the environment that reaches it."""
    from moto.server import ThreadedMotoServer

    port = free_port()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "test")
    env = keys | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    with mock.patch.dict(os.environ, env):
        store = fs.S3FileSystem(
            endpoint_override=env["AWS_ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True
        )
        store.create_dir("bucket")
        yield env
    storage._filesystem.cache_clear()
    server.stop()


@pytest.fixture
def chat(tmp_path, monkeypatch):
    """A chat service on loopback, with an empty cache and no key."""
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("QE_RAY_SERVICE_KEY", raising=False)
    with ChatServer() as server:
        yield server
