"""Markup stays whole, and the exact checks flag what a client rejects and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qe_ray.text.checks import check
from qe_ray.text.markup import blanked
from qe_ray.text.running import running_text
from qe_ray.text.words import offsets, tokenise

MARKUP = [
    *('<a href="x y">', "</a>", "<br/>", "<b>", '<x id="1"/>', "<1>", "&amp;", "%s", "%1$d", "%.2f", "%(name)s", "%@"),
    *("{0}", "{name}", "{{ user }}", "${path}", "{0:N2}", "https://example.org/a?b=1&c", "help@example.org"),
    "{count, plural, one {# file} other {# files}}",
]
PIECES = st.lists(
    st.sampled_from([*MARKUP, *"<>{}%&@.,'’\"“ \n1０٣万保存ก", "Wort", "3,5", "p.m.", "\u200b"]), max_size=12
)


@pytest.mark.parametrize("language", ["en", "zh", "ja"])
@pytest.mark.parametrize("markup", MARKUP)
def test_markup_is_one_token(markup, language):
    assert tokenise(f"Open ({markup}), then close.", language)[:4] == ["Open", "(", markup, ")"]


@pytest.mark.parametrize("text", ["a < b and c > d", "Type <your name> here", "5%iger Essig", "R&D, 100% sure"])
def test_prose_is_no_markup(text):
    assert blanked(text) == text


@pytest.mark.parametrize(
    ("kind", "src", "mt", "place"),
    [
        ("placeholder", "Retry in %d s", "Erneut in % d s", None),
        ("placeholder", "Welcome, {firstName}!", "Willkommen, {Vorname}!", "{Vorname}"),
        ("placeholder", "Copy %s to %s", "Nach %s kopieren", None),
        ("placeholder", "{n, plural, other {# by {name}}}", "{n, plural, other {# von {Name}}}", "{Name}"),
        ("tag", "Press <i>Start</i> now.", "Drücken Sie jetzt <i>Start.", None),
        ("tag", "Press <i>Start</i> now.", "Drücken Sie jetzt </i>Start<i>.", "</i>"),
        ("tag", 'See <a href="/a">this</a>', 'Siehe <a href="/b">dies</a>', '<a href="/b">'),
        ("url", "See https://example.org/terms", "Siehe https://example.org/bedingungen", "https"),
        ("url", "Write to help@example.org.", "Schreiben Sie an hilfe@example.org.", "hilfe"),
        ("number", "Use 0.5 ml.", "Verwenden Sie 5 ml.", "5"),
        ("number", "It weighs 1,500 kg.", "Es wiegt 1,5 kg.", "1,5"),
        ("number", "It rose by 4.5%.", "Es stieg um 5,4 %.", "5,4"),
        ("number", "It cost 2 billion.", "Es kostete 2 Millionen.", "2"),
        ("number", "Use eight letters.", "Nutzen Sie 6 Buchstaben.", "6"),
        ("number", "It opened in 1932.", "Es wurde 1923 eröffnet.", "1923"),
        ("number", "Wait 45 seconds first.", "Warten Sie zuerst einige Sekunden.", None),
        ("number", "Take 2 tablets 3 times a day.", "Nehmen Sie 3 Tabletten 3-mal täglich.", "3"),
        ("number", "Take 5 tablets.", "Nehmen Sie drei Tabletten.", None),
        ("number", "Set it to -5 °C.", "Stellen Sie es auf 5 °C ein.", "5"),
        ("untranslated", "Save your changes first.", "Save your changes first.", "Save"),
        ("language", "Close the window before you leave.", "Fermez la fenêtre avant de quitter la maison.", "Fermez"),
        ("repetition", "Please close the door.", "Bitte die Tür die Tür die Tür schließen.", "die Tür die Tür"),
        ("length", "Keep the device dry, store it somewhere cool, and never open its housing.", "Trocken.", None),
        ("empty", "Save", " ", None),
    ],
)
def test_a_fault_is_flagged_at_its_place(kind, src, mt, place):
    (flag,) = check(src, mt, "en-de")
    assert flag.kind == kind
    assert flag.start is None if place is None else mt[flag.start : flag.end].startswith(place)


@pytest.mark.parametrize(
    ("pair", "src", "mt"),
    [
        ("en-de", "Pay 1,200.5 euros.", "Zahlen Sie 1.200,5 Euro."),
        ("en-fr", "Pay 1,200.5 euros.", "Payez 1\u202f200,5 euros."),
        ("en-ar", "Wait 45 seconds.", "انتظر ٤٥ ثانية."),
        ("en-de", "Wait 3 days, or 25 at most.", "Warten Sie drei Tage, höchstens fünfundzwanzig."),
        ("en-de", "Wait forty days.", "Warten Sie 40 Tage."),
        ("en-cs", "Within 3 days.", "Do tří dnů."),
        ("en-de", "Step 1: wait 2 days.", "Schritt 1: Warten Sie bis übermorgen."),
        ("en-zh", "1.5 million users by March 5.", "到3月5日有150万用户。"),
        ("en-ja", "It costs 12,000 yen.", "1万2000円です。"),
        ("en-zh", "Over 3 million readers.", "300多万名读者。"),
        ("en-de", "We open at 3 p.m. on 12/24/2025.", "Wir öffnen am 24.12.2025 um 15:00 Uhr."),
        ("en-de", "Pages 10-15, from −5 °C.", "Seiten 10 bis 15, ab -5 °C."),
        ("en-de", "Copy %s to %s", "Nach %2$s kopieren: %1$s"),
        ("en-de", "{g, select, male {He} other {They}} left", "{g, select, male {Er} other {Sie}} ging"),
        ("en-de", '<img alt="A cat" src="c.png"> <b>Now</b>', '<b>Jetzt</b> <img src="c.png" alt="Eine Katze">'),
        ("en-zh", "See https://example.org/terms.", "请参阅https://example.org/terms。"),
        ("en-de", "Microsoft Office Professional Plus", "Microsoft Office Professional Plus"),
        ("en-de", "OK", "OK"),
        ("en-tr", "5% off", "%5 indirim"),
        ("en-de", "No, no, no!", "Nein, nein, nein!"),
    ],
)
def test_a_good_translation_is_not_flagged(pair, src, mt):
    assert check(src, mt, pair) == []


@given(PIECES, PIECES, st.sampled_from(["en-de", "zh-ja", "xx-yy"]))
def test_any_text_tokenises_whole_and_gets_flags_within_it(src, mt, pair):
    src, mt = "".join(src), "".join(mt)
    tokens = tokenise(mt, pair[3:])
    assert "".join("".join(tokens).split()) == "".join(mt.split()) and len(offsets(mt, tokens)) == len(tokens)
    assert all(flag.start is None or 0 <= flag.start < flag.end <= len(mt) for flag in check(src, mt, pair))
    assert not {flag.kind for flag in check(mt, mt, pair)} - {"untranslated"}


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", 'She said, "It isn\'t mine (yet)." Don’t go!'),
        ("de", "Die Spalte „Preis“ fehlt: %s."),
        ("fr", "L'eau n’est pas froide."),
        ("ja", "設定を保存しています。"),
        ("ko", "설정을 저장하고 있습니다."),
    ],
)
def test_words_join_into_the_text_that_they_came_from(language, text):
    joined, places = running_text(words := tokenise(text, language))
    assert joined == text and [text[start:end] for start, end in places] == words
