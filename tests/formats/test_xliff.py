"""What XLIFF and TMX mean, and that they come back byte for byte."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import left_alone, read, splits_of, texts, trans_unit, write, xliff_1, xliff_2

from qe_ray.text.checks import check

TOOLS = 'xmlns:mq="MQXliff" xmlns:m="http://www.memsource.com/mxlf/2.0"'


@pytest.fixture
def job(tmp_path):
    return lambda content, name="job.xlf": write(tmp_path, {name: content})


def segment_2(src, mt, state='state="translated"'):
    return f"<segment {state}><source>{src}</source><target>{mt}</target></segment>"


def kinds(file):
    return [{flag.kind for flag in check(s.src, s.mt, s.pair, s.context)} for s, _ in read(file)]


def test_tracked_deletions_are_no_text(job):
    def tracked(old, new):
        return f'<mrk mtype="x-mq-tc" mq:tctype="del">{old}</mrk><mrk mtype="x-mq-tc" mq:tctype="ins">{new}</mrk>'

    unit = trans_unit(f"Wait {tracked(5, 15)} s", "Warte " + tracked('50<ph id="1">x</ph>', 15) + " s")
    assert texts(job(xliff_1(unit, 'xmlns:mq="MQXliff"'))) == [("en-de", "Wait 15 s", "Warte 15 s")]


@pytest.mark.parametrize(
    ("src", "mt", "flags"),
    [
        ("Press {b>Start&lt;b}.", "Drücke {b>Start&lt;b}.", set()),
        ("Press {b>Start&lt;b}.", "Drücke {b>Start.", {"tag"}),
        ("Read {1>this&lt;1}.", "Lies das.", {"tag"}),
        ("Read{2} this.", "Lies das.", {"tag"}),
        ("Stop.{j}Wait.", "Halte an und warte.", set()),
    ],
)
def test_phrases_tags_are_tags(src, mt, flags, job):
    assert kinds(job(xliff_1(trans_unit(src, mt), TOOLS))) == [flags]


@pytest.mark.parametrize(
    ("attributes", "state", "mt", "scored"),
    [
        *(("", f'state="{state}"', "", True) for state in ("translated", "final", "needs-review-translation")),
        *((own, "", "", True) for own in ('approved="yes"', 'm:confirmed="1"', 'mq:status="ManuallyConfirmed"')),
        *((own, "", "", False) for own in ("", 'm:confirmed="0"', 'mq:status="NotStarted"')),
        ("", 'state="new"', "Stop", False),
        ('mq:status="NotStarted"', "", "Stop", False),
        ("", 'state="new"', "Halt", True),
        ("", "", "Stop", True),
    ],
)
def test_the_state_says_whether_a_blank_or_a_copy_is_a_translation(attributes, state, mt, scored, job):
    file = job(xliff_1(trans_unit("Stop", mt, f'id="1" {attributes}', state), TOOLS))
    assert left_alone(file) == ({} if scored else {"without a target": 1})


def test_a_missing_state_is_initial_in_version_2(job):
    assert left_alone(job(xliff_2(f'<unit id="1">{segment_2("Stop", "Stop", "")}</unit>'))) == {"without a target": 1}


def test_protected_text_is_named_and_alone_is_not_scored(job):
    name = '<mrk mtype="protected">Save As</mrk>'
    file = job(xliff_1(trans_unit(f"Pick {name}", f"Wähle {name}") + trans_unit(name, name)))
    assert [s.context.protected for s, _ in read(file)] == [("Save As",)]
    assert left_alone(file) == {"not to be translated": 1}
    marked = segment_2('Pick <sm id="m" translate="no"/>Save As<em startRef="m"/> now', "Wähle Save As")
    reopened = segment_2('x = <mrk id="m" translate="yes">Stop</mrk>', "x = Halt")
    file = job(xliff_2(f'<unit id="1">{marked}</unit><unit id="2" translate="no">{reopened}</unit>'))
    assert [s.context.protected for s, _ in read(file)] == [("Save As",), ("x =",)]


@pytest.mark.parametrize("mids", [("", "", "", ""), ("1", "1", "1", "1"), ("1", "2", "", ""), ("1", "2", "1", "2")])
def test_segments_pair_by_mid_or_else_in_order(mids, job):
    marks = [f'<mrk mtype="seg" {mid and f"mid={mid!r}"}>{text}</mrk>' for mid, text in zip(mids, "ABab", strict=True)]
    unit = trans_unit("A B", " ".join(marks[2:]), more=f"<seg-source>{' '.join(marks[:2])}</seg-source>")
    assert texts(job(xliff_1(unit))) == [("en-de", "A", "a"), ("en-de", "B", "b")]


@pytest.mark.parametrize(
    ("segments", "flagged"),
    [
        ([('Go <pc id="1">on</pc>', 'Geh <sc id="1"/>weiter<ec startRef="1"/>')], False),
        ([('Go <sc id="1"/>on<ec startRef="1"/>', 'Geh <pc id="1">weiter</pc>')], False),
        ([('<pc id="1">Turn off</pc> it', '<pc id="1">Mach</pc> es <pc id="2" copyOf="1">aus</pc>')], False),
        ([('Go <ph id="1"/>', 'Geh <ph id="2" copyOf="1"/>')], False),
        ([('Press <ph id="1"/>.', "Drücke."), ("It runs.", 'Es läuft <ph id="1"/>.')], False),
        ([('Press <ph id="1"/>.', "Drücke."), ("It runs.", "Es läuft.")], True),
        ([('Go <pc id="1">on</pc>', 'Geh <sc id="1"/>weiter')], True),
        ([('Go <ph id="1"/>', 'Geh <ph id="1"/><ph id="2"/>')], True),
    ],
)
def test_only_what_version_2_forbids_of_codes_is_flagged(segments, flagged, job):
    file = job(xliff_2('<unit id="1">' + "".join(segment_2(*both) for both in segments) + "</unit>"))
    assert ("tag" in set().union(*kinds(file))) == flagged


@pytest.mark.parametrize(
    ("other", "ppe"),
    [
        ("<alt-trans><target>Zu</target></alt-trans>", "Zu"),
        ("<alt-trans><source>Close </source><target>Zu</target></alt-trans>", "Zu"),
        ('<alt-trans origin="machine-trans" match-quality="0.0"><target>Zu</target></alt-trans>', "Zu"),
        ("<alt-trans><target>Schließen</target></alt-trans><alt-trans><target>Zu</target></alt-trans>", "Zu"),
        ("<alt-trans><target>Schließen</target></alt-trans>", None),
        ("<alt-trans><source>Close all</source><target>Alle zu</target></alt-trans>", None),
        ('<alt-trans origin="memsource-tm" match-quality="0.75"><target>Alle zu</target></alt-trans>', None),
        ('<alt-trans><target xml:lang="fr">Fermer</target></alt-trans>', None),
        ('<alt-trans alttranstype="rejected"><target>Nah</target></alt-trans>', None),
    ],
)
def test_another_translation_of_the_same_source_is_the_pseudo_pe(other, ppe, job):
    rows = read(job(xliff_1(trans_unit("Close", "Schließen", more=other) + trans_unit("Open", "Öffnen"))))
    assert [s.pseudo_pes for s, _ in rows] == [[[ppe]] if ppe else [], []]


def test_notes_limits_and_lines_reach_the_rows(job):
    about = '<note>A button</note><context-group><context context-type="x">menu</context></context-group>'
    units = [
        trans_unit("Close", "Zu", 'id="1"\n maxwidth="8" size-unit="char" resname="close"', more=about),
        f'<group maxbytes="9">{trans_unit("Open", "Auf")}</group>',
        trans_unit("Go", "Los", 'id="3" maxwidth="2" size-unit="em"'),
    ]
    rows = read(job(xliff_1("\n".join(units), target="zh-Hant")))
    limits = [(s.line, s.context.max_length, s.context.length_unit) for s, _ in rows]
    assert limits == [(3, 8, "char"), (5, 9, "byte"), (6, None, "char")]
    assert (rows[0][0].context.target_tag, rows[0][0].context.note) == ("zh-Hant", "A button")
    assert [(row["context"], row["note"]) for _, row in rows[:2]] == [("close\nmenu", "A button"), ("", "")]
    match = '<mtc:matches><mtc:match ref="#s"><source>Go</source><target>Geh</target></mtc:match></mtc:matches>'
    unit = f'<unit id="1" slr:sizeRestriction="2,9">{match}<notes><note>Verb</note></notes>'
    rows = read(job(xliff_2(unit + segment_2("Stop", "Halt") + segment_2("Go", "Los") + "</unit>")))
    assert [(s.context.max_length, row["ppe"], row["note"]) for s, row in rows] == [(9, "", "Verb"), (5, "Geh", "Verb")]


def memory(*units, header='srclang="*all*"'):
    variants = ("".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in own) for own in units)
    return f"<tmx><header {header}/><body>" + "".join(f"<tu>{own}</tu>\n" for own in variants) + "</body></tmx>"


@pytest.mark.parametrize("step", [1, -1])
def test_a_memory_has_one_direction_whatever_its_order_and_its_codes(step, job):
    units = [[("deu", "Eins"), ("eng", "One")][::step], [("EN-us", "Two"), ("ger", "Zwei")][::step]]
    assert texts(job(memory(*units), "a.tmx")) == [("en-de", "One", "Eins"), ("en-de", "Two", "Zwei")]
    assert texts(job(memory(*units, header='srclang="de-DE"'), "a.tmx"))[0] == ("de-en", "Eins", "One")


_ODD = "<!-- <target> --><?tool a='>'?>"
_TEXT = "A &#x26; &quot;b&apos; <![CDATA[<c>]]> é &gt; >"
_NOTE = r"<(x:)?note[^>]*?(qe-ray\"[^>]*>|>qe-ray: )[^<]*</(x:)?note>"
DOCUMENTS = {
    "a.xlf": xliff_1(trans_unit(_TEXT, _TEXT, "id = '1>'\n", more=f"\n{_ODD}<note></note >") * 2),
    "prefixed.xlf": re.sub(r"<(/?)(?=\w)", r"<\1x:", xliff_1(trans_unit("a", "é"))).replace("xmlns=", "xmlns:x="),
    "b.xlf": xliff_2(f'<unit id="1">{_ODD}{segment_2(_TEXT, "b") * 2}</unit>'),
    "c.xlf": xliff_2(f'<unit id="1"><notes>\n<note>x</note>\n</notes>{segment_2("a", "b")}</unit>'),
    "a.tmx": "<!DOCTYPE tmx [<!ELEMENT a EMPTY><!-- it's <b> -->]>\n" + memory([("en", _TEXT), ("de", "b")]) + _ODD,
}
ENCODINGS = [
    ("", "utf-8"),
    ("\ufeff<?xml version='1.0' encoding='utf-8' standalone='no' ?>\n", "utf-8"),
    ('<?xml version="1.0" encoding="ISO-8859-1"?>', "latin-1"),
    ('<?xml version="1.0" encoding="GB18030"?>', "gb18030"),
    *(('\ufeff<?xml version="1.0" encoding="UTF-16"?>\n', order) for order in ("utf-16-le", "utf-16-be")),
]


@given(st.sampled_from(list(DOCUMENTS)), st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n", "\r"]), st.text())
def test_writing_back_adds_our_notes_and_changes_no_other_byte(tmp_path_factory, name, how, line_end, note):
    text, encoding = (how[0] + DOCUMENTS[name]).replace("\n", line_end), how[1]
    file = write(tmp_path_factory.getbasetemp(), {name: text.encode(encoding)})
    before, written = [(s.src, s.mt, row) for s, row in read(file)], []
    for own in (note, "an earlier note", note):
        written.append(splits_of(file)[0].table.annotated([own] * len(before)))
        file.write_bytes(written[-1])
    rest, notes = re.subn(_NOTE, "", written[0].decode(encoding))
    assert (rest.replace("<notes></notes>", ""), notes) == (text, len(before))
    assert written[2] == written[0] and [(s.src, s.mt, row) for s, row in read(file)] == before


def test_lines_are_right_in_a_long_file(job):
    assert read(job(xliff_1("\r\n" * 70_000 + trans_unit("a", "b"))))[0][0].line == 70_003
