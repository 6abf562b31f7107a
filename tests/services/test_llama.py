"""Against a real server, whose small model often fails to translate."""

import re
import shutil
from pathlib import Path

import openpyxl
import pytest
from huggingface_hub import snapshot_download
from support import llama
from support.common import command
from support.files import trans_unit, write, xliff_1

KEY = "sk-secret-0123456789"
PROGRAM = shutil.which("llama-server", path=Path(__file__).parents[2] / ".llama-env/bin") or shutil.which(
    "llama-server"
)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAM, reason="needs llama-server: run scripts/install-llama")]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    try:
        folder = snapshot_download(llama.MODEL, allow_patterns=["*.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"needs the model hub: {error}")
    llama.convert(folder, model := tmp_path_factory.mktemp("llama") / "model.gguf")
    with llama.serving(PROGRAM, model, KEY) as address:
        yield address


def test_score_works_and_a_second_run_makes_no_request(url, optional, tmp_path, monkeypatch):
    # The model can translate the first, and fails on the second.
    rows = [("Le chat est noir.", "The dog is black."), ("Ôter <b>%s</b> ?", "Remove <b>%s</b>?")]
    units = "".join(trans_unit(src, mt, f'id="{at}"') for at, (src, mt) in enumerate(rows))
    job = write(
        tmp_path, {"job.xlf": xliff_1(units, target="en").replace('source-language="en"', 'source-language="fr"')}
    )
    scoring = ["score", job, "--model", optional, "--service", url, "--service-model", "smol"]
    scoring += ["--out", tmp_path / "review.xlsx", "--json"]
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("QE_RAY_SERVICE_KEY", "wrong")
    command(*scoring).refused("HTTP 401")

    monkeypatch.setenv("QE_RAY_SERVICE_KEY", KEY)
    first, second = (command(*scoring).json["service"] for _ in range(2))
    assert (first["requests"], second["requests"], second["cached"]) == (2, 0, 2)
    assert first["prompt_tokens"] > 100 and first["completion_tokens"] > 4
    assert first["rejected"] == second["rejected"] and sum(first["rejected"].values()) == 1
    header, *cells = openpyxl.load_workbook(tmp_path / "review.xlsx")["Review"].values
    good, bad = (row[header.index("ppe")] for row in cells)
    assert re.search(r"cat.*black", good) and bad is None
