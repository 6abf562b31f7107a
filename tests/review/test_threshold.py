"""The promise of `threshold`, on jobs with repeats too, and its way into `score`."""

import json
import shutil

import numpy as np
import pytest
from support.common import command, lines_of, write_table

from qe_ray.data.dataset import SAMPLE
from qe_ray.data.segment import parse_segment
from qe_ray.review import repeats
from qe_ray.review.repeats import repeat_groups
from qe_ray.review.threshold import rows_needed, safe_threshold

TEXTS = list(zip(lines_of(SAMPLE / "train.src"), lines_of(SAMPLE / "train.mt"), strict=True))
UNEDITED = [{"src": src, "mt": mt, "pe": mt} for src, mt in TEXTS]
DRAWS, ALLOWED = 200, 0.1
# How often each of a job's templates occurs.
REPEATS = {
    "none": lambda random, count: np.ones(count, int),
    "even": lambda random, count: np.full(count, 8),
    "skewed": lambda random, count: random.zipf(1.8, count).clip(max=60),
}


def simulate(templates, floor, slope, occurrences, near, counted=lambda groups: groups):
    """A template of risk r is a miss with probability floor + slope * r, and so is each of its repeats.

    `near` of the repeats have a risk and a fate of their own. Gives the share of unsafe thresholds and of skipped rows.
    """
    random, unsafe, skipped = np.random.default_rng(0), [], []
    # Just above the allowed rate, unsafe thresholds come close to 5%, which takes more draws to tell apart.
    for _ in range(DRAWS if slope else 5 * DRAWS):
        groups = np.arange(templates).repeat(occurrences(random, templates))
        own, risks, fates = random.random(len(groups)) < near, *random.random((2, templates))[:, groups]
        risks = (risks + own * random.normal(0, 0.03, len(groups))) % 1
        fates = np.where(own, random.random(len(groups)), fates)
        found = safe_threshold(risks, fates < floor + slope * risks, counted(groups), ALLOWED)
        unsafe.append(bool(found and floor + slope * found.threshold / 2 > ALLOWED))
        skipped.append(found.skipped if found else 0)
    return np.mean(unsafe), np.mean(skipped)


@pytest.mark.parametrize(("kind", "near"), [("none", 0), ("even", 0), ("skewed", 0), ("skewed", 0.3)])
@pytest.mark.parametrize(("templates", "floor", "slope"), [(150, 0, 0.4), (150, 0.101, 0), (150, 0.2, -0.19)])
def test_the_threshold_keeps_its_promise_in_simulation(templates, floor, slope, kind, near):
    assert simulate(templates, floor, slope, REPEATS[kind], near)[0] <= 0.05


def test_it_still_saves_work_and_repeats_taken_for_evidence_would_break_the_promise():
    unsafe, skipped = simulate(600, 0, 0.4, REPEATS["none"], 0)
    assert unsafe <= 0.05 and skipped > 0.1
    assert simulate(150, 0.101, 0, REPEATS["even"], 0, lambda groups: np.arange(len(groups)))[0] > 0.2


def groups_of(rows, pair="en-de"):
    return repeat_groups([parse_segment({"src": src, "mt": mt}, 0, pair, True) for src, mt in rows]).tolist()


@pytest.mark.parametrize(
    ("pair", "src", "mt", "fillings"),
    [
        ("en-de", "Tighten screw {}.", "Schraube {} anziehen.", ["1", "M8", "3.5"]),
        ("en-de", "{} joined.", "{} ist da.", ["Anna", "Bob Smith", "%s", "<b>Eve</b>"]),
        ("en-ru", "Send it to {} now.", "Отправьте.", ["Anna", "New York City Hall", "{user}"]),
        ("en-de", "Remove the {} cover from the left side of the pump.", "Weg.", ["red", "blue", "outer steel"]),
        ("en-de", "{}", "Ja.", ["Open the door", "OPEN THE DOOR!", " open  the door…"]),
        ("de-en", "{} hat die Datei geöffnet.", "{} opened it.", ["Anna", "Jörg Müller"]),
        ("zh-en", "请在{}分钟后打开盖子。", "Open it.", ["5", "120"]),
    ],
)
def test_one_template_is_one_group(pair, src, mt, fillings):
    rows = [(src.format(filling), mt.format(filling)) for filling in fillings]
    *same, other = groups_of([*rows, ("Nothing like it stands here.", "Nein.")], pair)
    assert len(set(same)) == 1 and other not in same


def test_different_sentences_stay_apart_in_any_order_and_few_are_compared(monkeypatch):
    compared, is_near = [], repeats._is_near
    monkeypatch.setattr(repeats, "_is_near", lambda *both: compared.append(both) or is_near(*both))
    groups = groups_of(TEXTS)
    assert len(set(groups)) > 0.95 * len({src for src, _ in TEXTS}) and len(compared) < 5 * len(TEXTS)
    assert groups_of(TEXTS[::-1]) == groups[::-1]
    assert groups_of([("Datei öffnen", "Open file"), ("Ordner öffnen", "Open folder")], "de-en") == [0, 1]


@pytest.fixture
def threshold(reviewer, tmp_path):
    def run(rows, *more):
        file = write_table(tmp_path / "edits.jsonl", rows)
        options = ["--pair", "en-de", "--model", reviewer, "--tolerate", 0.1, "--miss-rate", 0.1]
        return command("threshold", file, *options, *more)

    return run


def test_it_finds_a_threshold_or_says_why_not(threshold, tmp_path):
    rewritten = [row | {"pe": "neu"} for row in UNEDITED]
    found = threshold([*UNEDITED, UNEDITED[0] | {"pe": ""}], "--json", "--out", tmp_path / "curve.svg").json
    assert (found["skipped"], found["miss_rate"]) == (1, 0) and 0 < found["miss_rate_high"] <= 0.1
    assert (found["segments"], found["left_alone"]) == (len(UNEDITED), {"without a post-edit": 1})
    assert "<svg" in (tmp_path / "curve.svg").read_text()
    assert "No threshold is safe" in threshold(rewritten).out
    assert f"at least {rows_needed(0.1)}," in threshold(UNEDITED[:20]).out and rows_needed(0.1) == 29
    threshold([{"src": "a", "mt": "b"}]).refused("has no post-edits")
    threshold(UNEDITED, "--miss-rate", 5).refused("such as 0.05")


def test_one_template_certifies_nothing(threshold):
    rows = [{"src": f"Turn ring {n}.", "mt": f"Ring {n} drehen.", "pe": f"Ring {n} drehen."} for n in range(80)]
    assert "Too few distinct segments" in threshold(rows).out


def test_our_own_hter_in_a_review_sheet_is_no_label(threshold):
    sheet = [row | {"pe": "neu", "risk": 0.1, "flags": "", "hter": 0.0} for row in UNEDITED]
    assert threshold(sheet, "--json").json["threshold"] is None


def test_skip_below_takes_the_json_for_the_same_weights_alone(threshold, reviewer, tmp_path):
    saved, copy = tmp_path / "saved.json", shutil.copytree(reviewer, tmp_path / "copy")
    found = threshold(UNEDITED[:40], "--model", copy, "--out", saved, "--json").json
    assert (
        json.loads(saved.read_text()) == found and threshold(UNEDITED[:40], "--model", copy, "--out", saved).code == 0
    )

    def score(model, file=saved):
        return command(
            "score", tmp_path / "edits.jsonl", "--pair=en-de", "--model", model, "--skip-below", file, "--json"
        )

    assert score(reviewer).json["below_cut"] == 40
    # As PowerShell's > writes it.
    (tmp_path / "wide.json").write_text(json.dumps(found), "utf-16")
    assert score(copy, tmp_path / "wide.json").json["below_cut"] == 40
    for change, cause in [({"threshold": None}, "no threshold is safe"), ({"glossary": True}, "--glossary")]:
        (tmp_path / "other.json").write_text(json.dumps(found | change))
        score(copy, tmp_path / "other.json").refused(cause)
    score(copy, "nan").refused("neither a number")
    manifest = json.loads((copy / "ensemble.json").read_text())
    manifest["members"][0]["file"] = "member-0-0123456789abcdef.safetensors"
    (copy / "ensemble.json").write_text(json.dumps(manifest))
    score(copy).refused("another model")


def test_its_output_replaces_nothing_else(threshold, tmp_path):
    (tmp_path / "de.json").write_text('{"open": "Öffnen"}')
    threshold(UNEDITED[:2], "--out", tmp_path / "de.json").refused("de.json")
    (tmp_path / "curve.svg").symlink_to(tmp_path / "edits.jsonl")
    threshold(UNEDITED[:2], "--out", tmp_path / "curve.svg").refused("the input")
