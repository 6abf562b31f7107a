"""Folders, and inputs that are several files: nothing is lost, merged or read in the wrong language."""

import gzip
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.common import command, lines_of
from support.files import catalogue, left_alone, read, splits_of, texts, trans_unit, write, xliff_1
from support.processes import on_ray

from qe_ray.data.inputs import find_inputs, stamps
from qe_ray.errors import InputError
from qe_ray.formats.reading import ReadOptions
from qe_ray.storage import Location

TABLE, ENTRY = "src,mt\nOpen,Auf\n", 'msgid "Open"\nmsgstr "Auf"'
ROW = ("en-de", "Open", "Auf")


def names(where, pair="en-de", out=None):
    return [split.name for split in splits_of(where, pair, out and Location.of(out))]


def test_no_file_is_lost_to_its_name(tmp_path):
    files = ["en-de/home.csv", "en-de/news.csv", "en-de/testimonials.csv", "en-de/train.csv", "en-fr/test.csv"]
    write(tmp_path, dict.fromkeys(files, TABLE))
    for out in (None, tmp_path / "en-de/news", tmp_path / "en-de/news.csv", tmp_path / "en-de/home"):
        assert names(tmp_path, out=out) == files
    write(tmp_path, {"en-fr/test.src": "a\n", "en-fr/test.mt": "b\n"})
    assert names(tmp_path / "en-fr") == ["test", "test.csv"]


def test_scoring_a_folder_again_does_not_read_what_was_written(reviewer, tmp_path):
    write(tmp_path, {"review.csv": TABLE, "a.po": catalogue(ENTRY), "blank.po": catalogue('msgid "a"\nmsgstr ""')})
    for ending in ("csv", "xlsx", "jsonl", "parquet", "html") * 2:
        out = tmp_path / f"scores.{ending}"
        figures = command("score", tmp_path, "--pair=en-de", "--model", reviewer, "--json", "--out", out).json
        assert (figures["segments"], figures["left_alone"]) == (2, {"without a target": 1})
    assert names(tmp_path / "*.jsonl") == ["scores.jsonl"]


def test_files_of_one_name_stay_apart(tmp_path):
    files = ["blog/de/django.po", "shop/de/django.po"]
    write(tmp_path, dict.fromkeys(files, catalogue(ENTRY)))
    for where in (tmp_path, tmp_path / "*/de/*.po", [tmp_path / file for file in files]):
        assert names(where) == [row["file"] for _, row in read(where)] == files


@pytest.mark.parametrize(
    ("folder", "pair", "tags"),
    [
        ("fr-CA", "en", ("en", "fr-CA")),
        ("es-AR", "en-de", ("en", "es-AR")),
        ("pt_BR/app", "en", ("en", "pt-BR")),
        ("fr", "en", ("en", "fr")),
        ("fr/LC_MESSAGES", "en-de", ("en", "fr")),
        ("it", "en-de", ("en", "de")),
        ("en-US", "en-de", ("en", "de")),
        ("en-fr", "en-de", ("en", "fr")),
        ("en-fr/2024", None, ("en", "fr")),
        ("zh", "en-zh-Hant", ("en", "zh-Hant")),
    ],
)
def test_a_folder_names_a_pair_or_the_targets_locale(folder, pair, tags, tmp_path):
    write(tmp_path, {f"{folder}/a.csv": TABLE})
    for where in (tmp_path, tmp_path / folder.partition("/")[0]):
        assert [(s.context.source_tag, s.context.target_tag) for s, _ in read(where, pair)] == [tags]


def test_a_catalogue_without_a_language_has_its_folders(tmp_path):
    file = write(tmp_path, {"es-AR/LC_MESSAGES/a.po": ENTRY})
    assert texts(file) == texts(tmp_path) == [("en-es", "Open", "Auf")]


@pytest.mark.parametrize(("prefix", "packed"), [("corpus", ""), ("corpus", ".gz"), ("Books.de-en", "")])
def test_a_file_for_each_language(prefix, packed, tmp_path):
    pack = gzip.compress if packed else bytes
    english, german = f"{prefix}.en{packed}", f"{prefix}.de{packed}"
    write(tmp_path, {english: pack(b"Open\n"), german: pack(b"Auf\n")})
    for name in (prefix, english, german, "", "*.de*"):
        assert texts(tmp_path / name, "en-de") == [ROW] and texts(tmp_path / name, "de-en") == [
            ("de-en", "Auf", "Open")
        ]
        assert texts(tmp_path / name) == [ROW if prefix == "corpus" else ("de-en", "Auf", "Open")]
        assert len(stamps(find_inputs(Location.of(tmp_path / name), None))) == 2
    assert texts([tmp_path / english, tmp_path / german]) == [ROW]
    assert command("stats", tmp_path / prefix, "--pair=en-de", "--json").json["sentences"] == 1


def test_without_english_the_direction_must_be_said(tmp_path):
    write(tmp_path, {"c.de": "Auf\n", "c.fr": "Ouvrir\n", "c.it": "Apri\n"})
    for where in (tmp_path, tmp_path / "c"):
        with pytest.raises(InputError, match="nothing says which is the source"):
            read(where)
    assert texts(tmp_path, "fr") == [("fr-de", "Ouvrir", "Auf"), ("fr-it", "Ouvrir", "Apri")]


@pytest.mark.parametrize("layout", ["{}.json", "app_{}.json", "{}/common.json"])
def test_resource_files_pair_by_key(layout, tmp_path):
    english = {"menu.open": "Open", "gone": "Gone", "n_other": "{{count}} files", "list": ["One"], "size": 3}
    german = {"list": ["Eins"], "menu": {"open": "Auf", "new": "Neu"}, "n_few": "{{count}} Dateien", "size": 3}
    source = write(tmp_path, {layout.format("en"): json.dumps(english)})
    target = write(tmp_path, {layout.format("de"): "\ufeff" + json.dumps(german, indent=1)})
    wanted = [("en-de", "One", "Eins"), ROW, ("en-de", "{{count}} files", "{{count}} Dateien")]
    for where in (target, source, tmp_path, target.parent, [source, target], [target, source]):
        assert texts(where) == wanted
    assert [(s.line, row["id"]) for s, row in read(target, source=str(source))][:2] == [(3, "list.0"), (6, "menu.open")]
    assert left_alone(target) == {"without a source": 1, "without text": 1, "without a target": 2}
    assert command("stats", target, "--json").json["left_alone"] == left_alone(target)
    assert set(stamps(find_inputs(Location.of(tmp_path), None))) == {str(source), str(target)}


def test_any_source_can_be_named(tmp_path):
    described = '{"a": {"message": "Open", "description": "A verb"}}'
    write(tmp_path, {"base/x.json": described, "y.json": '{"a": {"message": "Auf"}}', "x.txt": "Open", "y.txt": "Auf"})
    source = str(tmp_path / "base/x.json")
    assert [row["note"] for _, row in read(tmp_path / "y.json", "en-de", source=source)] == ["A verb"]
    assert texts([source, tmp_path / "y.json"], "en-de") == [ROW]
    assert texts(tmp_path / "y.txt", "en-de", source=str(tmp_path / "x.txt")) == [ROW]
    write(tmp_path, {"new/x.json": '{"a": {"message": "Auf"}}'})
    assert texts(tmp_path / "new", "en-de", source=str(tmp_path / "base")) == [ROW]
    assert source in stamps([Location.of(tmp_path / "y.json")], ReadOptions(source=source))


@pytest.mark.parametrize("name", ["train.jsonl", "train.parquet"])
def test_a_translation_column(name, tmp_path):
    rows = [{"id": 7, "translation": {"de": "Auf", "en": "Open"}}, {"id": 8, "translation": {"de": None, "en": "x"}}]
    file = write(tmp_path, {f"de-en/{name}": "\n".join(map(json.dumps, rows))})
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), file)
    assert texts(tmp_path, "en-de") == texts(file, "en-de") == [ROW] and read(file, "en-de")[0][1]["id"] == 7
    assert texts(tmp_path) == [("de-en", "Auf", "Open")] and left_alone(file, "en") == {"without a target": 1}


@pytest.mark.slow
def test_each_kind_of_input_is_predicted_into_parts(reviewer, tmp_path):
    files = {"c.en": "Open\n", "c.de": "Auf\n", "en.json": '{"a": "Open"}', "de.json": '{"a": "Auf"}'}
    files |= {
        "h.tsv": "Open\tAuf\n",
        "t.jsonl": '{"translation": {"de": "Auf", "en": "Open"}}',
        "none.po": catalogue(""),
    }
    write(folder := tmp_path / "in", files)
    predicting = ["predict", reviewer, folder, "--pair=en-de", "--raw", "--columns=src,mt", "--out", f"{folder}/c/"]
    assert (outcome := on_ray(*predicting)).code == 0, outcome.err
    rows = pq.read_table(folder / "c").to_pylist()
    assert [(row["lp"], row["src"], row["mt"]) for row in rows] == [ROW] * 4
    write(folder, {"en.json": '{"a": "Open it"}'})
    command(*predicting).refused("other input", "en.json")


def test_post_edits_pair_by_id_whatever_is_locked_moved_or_missing(tmp_path):
    units = [trans_unit("Open", text, f'id="{n}"') for n, text in enumerate(["Öffnen", "Geöffnet", "Offen", "Auf"])]
    edited = [units[2], units[0].replace('id="0"', 'id="0" locked="true"'), units[3]]
    write(tmp_path, {"mt.xlf": xliff_1("".join(units)), "final.xlf": xliff_1("".join(edited))})
    arguments = [tmp_path / "mt.xlf", "--post-edited", tmp_path / "final.xlf", "--out", tmp_path / "x"]
    assert command("label", *arguments).code == 0
    assert lines_of(tmp_path / "x.pe") == lines_of(tmp_path / "x.mt") == ["Öffnen", "Offen", "Auf"]


def test_post_edits_without_ids_never_shift(tmp_path):
    def entries(*contexts):
        return catalogue("\n".join(f'msgctxt "{own}"\nmsgid "Open"\nmsgstr "{own}"' for own in contexts))

    files = {"mt.po": entries("a", "b"), "final.po": entries("c", "b", "a")}
    write(tmp_path, files | {"mt.csv": "src,mt\nx,a\nx,b\ny,c\n", "final.csv": "src,mt\nx,b\ny,d\n"})
    for ending, edits in (("po", [["a"], ["b"]]), ("csv", [None, None, ["d"]])):
        rows = read(tmp_path / f"mt.{ending}", "en-de", post_edited=str(tmp_path / f"final.{ending}"))
        assert [segment.post_edit for segment, _ in rows] == edits


def _xliff(units):
    marks = ["", 'locked="true"', 'translate="no"']
    return xliff_1("".join(trans_unit(s, t, f'id="{n}" {marks[mark]}') for n, (s, t, mark) in enumerate(units)))


def _memory(units):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
    bodies = (variant.format("en", s) + variant.format(["de", "fr", "en"][mark], t) for s, t, mark in units)
    return "<tmx>" + "".join(f"<tu>{body}</tu>" for body in bodies) + "</tmx>"


def _catalogue(units):
    lines = ((["", "", "#~ "][mark], n, s, t) for n, (s, t, mark) in enumerate(units))
    return catalogue("".join(f'{old}msgctxt "{n}"\n{old}msgid "{s}"\n{old}msgstr "{t}"\n' for old, n, s, t in lines))


MAKERS = {
    ".xlf": _xliff,
    ".tmx": _memory,
    ".po": _catalogue,
    ".csv": lambda units: "id,en,de\n" + "".join(f"{n},{s},{t}\n" for n, (s, t, _) in enumerate(units)),
    ".jsonl": lambda units: "".join(json.dumps({"translation": {"en": s, "de": t}}) + "\n" for s, t, _ in units),
    "/de.json": lambda units: json.dumps({n: t for n, (_, t, mark) in enumerate(units) if mark != 1}),
}
TEXTS = st.sampled_from(["", " ", "Open", "Open it", "<b/>", "7"])
UNITS = st.lists(st.tuples(TEXTS, TEXTS, st.integers(0, 2)), min_size=1, max_size=4)
PLACES = st.tuples(
    st.sampled_from(["", "en-de/", "a/", "b/de/", "fr-CA/"]),
    st.sampled_from(["test", "testimonials", "train", "dev", "out", "out.2"]),
    st.sampled_from(list(MAKERS)),
)


@settings(max_examples=60)
@given(st.dictionaries(PLACES, UNITS, max_size=5))
def test_every_unit_is_a_row_or_is_counted_under_a_reason(tmp_path_factory, jobs):
    files, sizes = {"z.csv": TABLE}, {"z.csv": 1}
    for (folder, stem, ending), units in jobs.items():
        files[name := folder + stem + ending], sizes[name] = MAKERS[ending](units), len(units)
        if ending == "/de.json":
            files[f"{folder}{stem}/en.json"] = json.dumps({n: s for n, (s, _, mark) in enumerate(units) if mark != 2})
    top = write(tmp_path_factory.mktemp("jobs"), files).parent
    counted = Counter()
    for split in splits_of(top, "en-de", Location.of(top / "out")):
        counted[split.name] += len(list(split.rows())) + split.table.left_alone.total()
    assert counted == sizes
