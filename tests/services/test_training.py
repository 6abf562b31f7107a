"""A service in a search space and in `pseudo-pe`, and what stored runs and ensembles know of it."""

import shutil
from dataclasses import replace

import pytest
from support.chat import completion
from support.common import command, lines_of, write_split
from support.runs import begin, first_lines, train

from qe_ray.errors import InputError
from qe_ray.training.folder import resuming
from qe_ray.training.pipeline import prepare_request
from qe_ray.training.preparation.derived import ThisProcess
from qe_ray.training.preparation.writing import write_run
from qe_ray.training.request import RunRequest

KEY = "sk-secret-0123456789"


@pytest.fixture
def bare(data, chat, tmp_path):
    """Data without pseudo-PEs. The service gives the post-edit, but nothing for the first row of each split."""
    folder = first_lines(data, tmp_path / "bare", train=24, dev=12)
    answers = {}
    for split in ("train", "dev"):
        (folder / f"{split}.ppe").unlink()
        sources = ["".join(line.split()) for line in lines_of(folder / f"{split}.src")]
        answers |= dict(zip(sources, ["", *lines_of(folder / f"{split}.pe")[1:]], strict=True))
    chat.answer = lambda request: answers["".join(request.source.split())]
    return folder


def naming(chat):
    return [f"service.url={chat.url}", "service.model=mock"]


def test_a_run_trains_on_the_answers_and_stores_no_way_to_ask(space, bare, chat, draws, tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RAY_SERVICE_KEY", KEY)
    run = train(space, [*naming(chat), "train.epochs=1"], bare, tmp_path / "run", draws[:1])
    first, second, *_ = run.segments("dev")
    assert first.pseudo_pes == [[]] and second.pseudo_pes == [second.post_edit]
    asked = len(chat.requests)
    assert asked == len({*lines_of(bare / "train.src"), *lines_of(bare / "dev.src")})

    shutil.rmtree(tmp_path / "cache")
    for name in ("select", "status", "report"):
        assert command(name, run.folder).code == 0
    begin(space, ["service.model=mock", "train.epochs=1"], bare, tmp_path / "run")
    command("score", bare / "dev", "--model", run.ensemble).refused("the pseudo-PE is missing")
    assert len(chat.requests) == asked
    for file in filter(lambda path: path.is_file(), (tmp_path / "run").rglob("*")):
        content = file.read_bytes()
        assert KEY.encode() not in content and chat.url.removeprefix("http://").encode() not in content, file
    assert "mock" not in (tmp_path / "run/ensemble/ensemble.json").read_text()


def test_a_run_that_goes_on_from_its_stored_space_cannot_ask(space, bare, chat, tmp_path, monkeypatch):
    begin(space, naming(chat), bare, tmp_path / "run")
    write_split(bare / "test", src=["A new sentence ."], mt=["Ein neuer Satz ."])
    monkeypatch.setattr(resuming, "_preset_has_changed", lambda *_: True)
    request, asked = RunRequest(source=space, data=str(bare), out=str(tmp_path / "run")), len(chat.requests)
    with pytest.raises(InputError, match=r"--set service\.url"):
        write_run(prepare_request(request), ThisProcess())
    assert len(chat.requests) == asked
    chat.answer = lambda _: "Ein neuer Satz."
    write_run(prepare_request(replace(request, overrides=naming(chat))), ThisProcess())
    assert chat.sources[asked:] == ["A new sentence."]


def test_the_papers_recipe_sends_no_training_row(space, bare, chat, tmp_path):
    begin(space, [*naming(chat), "train.post_edit=human"], bare, tmp_path / "run")
    assert len(chat.requests) == len({*lines_of(bare / "dev.src")})


def test_a_rejected_answer_falls_back_as_the_model_allows(space, pairs_space, bare, chat, predictor_path, tmp_path):
    translating = [f"pseudo_pe_model={predictor_path('t5')}"]
    first, second, *_ = begin(space, naming(chat) + translating, bare, tmp_path / "one").segments("dev")
    assert len(first.pseudo_pes) == 1 and second.pseudo_pes == [second.post_edit]
    assert len(list((tmp_path / "one/pseudo_pe").glob("[0-9a-f]*.json"))) == 2
    optional = ["input=optional_pe", "evidence.edit_hints=false"]
    first, second, *_ = begin(pairs_space, naming(chat) + optional, bare, tmp_path / "other").segments("dev")
    assert first.pseudo_pes == [] and second.pseudo_pes == [second.post_edit]


def test_a_dry_run_and_bad_settings_send_nothing(space, bare, chat, tmp_path):
    running = ["run", space, "--data", bare, "--out", tmp_path / "run", "--set"]
    command(*running, f"service.url={chat.url}").refused("service.model")
    command(*running, "service.model=mock").refused("service.url")
    refused = command(*running, f"service.url=http://me:{KEY}@127.0.0.1/v1", "--set", "service.model=mock")
    refused.refused("no password")
    assert KEY not in refused.err
    planned = command(*running, naming(chat)[0], "--set", naming(chat)[1], "--dry-run")
    assert planned.code == 0 and "36 rows would be sent" in planned.err
    assert not chat.requests


def test_pseudo_pe_writes_a_line_for_each_source(chat, tmp_path):
    split = write_split(tmp_path / "dev", src=["Hello , world !", "", "Yes .", "Hello , world !"], mt=["a"] * 4)
    chat.answer = lambda request: completion(None, refusal="No.") if request.source == "Yes." else "Hallo, Welt!"
    making = ["pseudo-pe", split, "--pair", "en-de", "--out", tmp_path / "dev.ppe"]
    assert "2 requests" in (outcome := command(*making, *chat.options)).err and "refused: 1" in outcome.err
    assert lines_of(tmp_path / "dev.ppe") == ["Hallo , Welt !", "", "", "Hallo , Welt !"]
    command(*making).refused("--model", "--service")
    command(*making, *chat.options, "--model", "t5").refused("--model", "--service")
