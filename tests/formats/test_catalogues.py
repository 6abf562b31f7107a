"""PO files: their syntax, their plural forms, and msgids that are keys."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import catalogue, left_alone, read, splits_of, texts, write

from qe_ray.errors import InputError

ODD = r"""#checked
# First paragraph.
#
#    indented
#. Keep it
#. short
#: my file.c:10
#, fuzzy, c-format, max-length:12
#| msgid "Old %s"
msgctxt "menu"
msgid   "Open "  "%s"
msgstr ""
  "Öffne "
"%s"  # why not

msgid "\033[1m\x41\a \"\\n\""
msgstr "\101\t"
msgid "%d file"
msgid_plural "%d files"
msgstr[0]
"%d Datei"
msgstr [ 1 ] "%d Dateien"

#, fuzzy
#~| msgid "Older"
#~ msgid "Old"
#~ msgstr ""
#~ "Alt"

# The end"""
ODD_TEXTS = [("Open %s", "Öffne %s"), ('\x1b[1mA\a "\\n"', "A\t"), ("%d file", "%d Datei"), ("%d files", "%d Dateien")]
RULES = {
    "ru": "n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2",
    "ar": "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5",
    "he": "n==1 ? 0 : n==2 ? 1 : (n%10==0 && n>10) ? 2 : 3",
    "fr": "n > 1",
    "ja": "0",
}


@given(
    st.sampled_from([("", "UTF-8"), ("\ufeff", "UTF-8"), ("", "ISO-8859-1"), ("", "GB18030")]),
    st.sampled_from(["\n", "\r\n"]),
    st.text() | st.just("ends in \\"),
)
def test_writing_back_adds_our_comments_and_changes_no_other_byte(tmp_path_factory, how, line_end, note):
    content = (how[0] + catalogue(ODD, charset=how[1])).rstrip().replace("\n", line_end).encode(how[1])
    file, written = write(tmp_path_factory.getbasetemp(), {"a.po": content}), []
    for own in (note, "an earlier note", note):
        assert [row[1:] for row in texts(file)] == ODD_TEXTS
        written.append(splits_of(file)[0].table.annotated([own] * 4))
        file.write_bytes(written[-1])
    assert re.subn(rb"(?m)^# qe-ray: [^\r\n]*(?<!\\)" + line_end.encode(), b"", written[0]) == (content, 4)
    assert written[2] == written[0] and re.search(rb"indented\s+# qe-ray: .*\n#\. Keep", written[0])


def test_flags_comments_and_lines_reach_the_rows(tmp_path):
    rows = read(write(tmp_path, {"a.po": catalogue(ODD, "sr@latin")}))
    context, row = rows[0][0].context, rows[0][1]
    assert (context.formats, context.max_length, context.target_tag) == ({"c-format"}, 12, "sr-Latn")
    assert context.note == "menu\nKeep it\nshort"
    assert (row["context"], row["note"], [s.line for s, _ in rows]) == ("menu", "Keep it\nshort", [17, 22, 26, 28])


def test_bytes_are_read_in_the_declared_charset(tmp_path):
    # In Shift JIS, this character's second byte is a backslash.
    files = {"a.po": catalogue('msgid "a"\nmsgstr "表"', "ja", charset="Shift_JIS").encode("shift_jis")}
    files["b.po"] = catalogue('msgid "a"\nmsgstr "caf\\303"\n"\\251"')
    write(tmp_path, files)
    assert [mt for _, _, mt in texts(tmp_path)] == ["表", "café"]


@pytest.mark.parametrize(
    ("language", "rule", "singular", "optional"),
    [
        ("ru", RULES["ru"], [], []),
        ("ru", "EXPRESSION", [], []),
        ("ar", RULES["ar"], [1], [0, 1, 2]),
        ("he", RULES["he"], [0], [0, 1]),
        ("fr", RULES["fr"], [0], [0]),
        ("ja", RULES["ja"], [], []),
    ],
)
def test_the_rule_says_what_a_form_translates_and_whether_it_needs_the_number(
    language, rule, singular, optional, tmp_path
):
    forms = "".join(f'msgstr[{n}] "x"\n' for n in range(RULES[language].count("?") + 1 + (language == "fr")))
    entry = f'msgid "One file"\nmsgid_plural "%d files"\n{forms}'
    segments = [s for s, _ in read(write(tmp_path, {"a.po": catalogue(entry, language, rule)}))]
    assert [n for n, s in enumerate(segments) if s.src == "One file"] == singular
    assert [n for n, s in enumerate(segments) if s.context.number_optional] == optional
    assert all({s.src, s.context.other_source} == {"One file", "%d files"} for s in segments)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (catalogue('msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"', rule=rule), "Plural-Forms rule")
        for rule in ("n / 0", "__import__('os')", "(" * 300 + "n" + ")" * 300)
    ]
    + [
        (catalogue('msgid "a"\n\nmsgid "b"\nmsgstr "c"'), "line 9: msgid is out of place"),
        (catalogue('msgid "a"'), "line 7: this entry lacks its msgstr"),
        (catalogue('msgid "a"\nmsgstr "b'), "line 8: expected a keyword"),
        (catalogue('msgid "a"\nmsgstr "é"').encode("cp1252"), "line 8: not utf-8 text"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, {"a.po": content}))


def keyed(language, *translations):
    entries = zip(("cart.checkout", "resetHint", "search_none"), translations, strict=False)
    return catalogue("\n".join(f'msgid "{key}"\nmsgstr "{text}"' for key, text in entries), language)


@pytest.mark.parametrize("layout", ["{}.po", "app.{}.po", "{}/LC_MESSAGES/app.po"])
def test_keys_take_their_source_from_a_second_file(layout, tmp_path):
    german = write(tmp_path, {layout.format("de"): keyed("de", "Zur Kasse", "Neu", "Nichts")})
    with pytest.raises(InputError, match=r"3 with a key as their msgid .*--source"):
        read(german)
    wanted = [("en-de", "Check out", "Zur Kasse"), ("en-de", "Reset", "Neu")]
    other = write(tmp_path, {".elsewhere/base.po": keyed("en", "Check out", "Reset")})
    assert texts(german, source=str(other)) == wanted
    english = write(tmp_path, {layout.format("en"): other.read_bytes()})
    assert texts(german) == texts(tmp_path) == wanted and left_alone(german) == {"without a source": 1}
    assert splits_of(german)[0].all_files[1].path == str(english)


def test_names_are_not_taken_for_keys(tmp_path):
    entries = 'msgid "example.com"\nmsgstr "example.de"\nmsgid "e-mail"\nmsgstr "courriel"\nmsgid "Save"\nmsgstr "OK"'
    assert len(read(write(tmp_path, {"a.po": catalogue(entries)}))) == 3
