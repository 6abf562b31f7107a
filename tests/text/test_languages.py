"""Language codes, tags and pairs."""

import subprocess
import sys

import pytest

from qe_ray.errors import InputError
from qe_ray.text.languages import (
    column_tag,
    english_name,
    folder_tags,
    language_token,
    parse_pair,
    parse_pair_tags,
    parse_tag,
)


@pytest.mark.parametrize(
    ("written", "tag"),
    [
        *((text, "de") for text in ("de", "DE", "deu", "ger", "German")),
        *((text, "de-DE") for text in ("de_DE.UTF-8", "de-DE-1996", "German (Germany)")),
        *((text, "sr-Latn") for text in ("sr@latin", "srp_Latn", "Serbian (Latin)")),
        *{"iw": "he", "arb_Arab": "ar-Arab", "pbt": "ps", "tgl": "tl", "tl": "tl", "fil": "fil", "prs": "prs"}.items(),
        *{"Bengali": "bn", "Norwegian": "nb", "Chinese (Traditional)": "zh-Hant", "es-419": "es-419"}.items(),
        *((text, None) for text in ("??", "*all*", "", "17", "Martian", "e")),
    ],
)
def test_tags_as_people_write_them(written, tag):
    assert parse_tag(written) == tag


def test_a_pair_is_bare_and_its_tags_are_full():
    assert parse_pair("eng_Latn-zho_Hant") == "en-zh" and parse_pair("??") is parse_pair("en-??") is None
    assert parse_pair_tags("en_US>sr_Latn") == ("en-US", "sr-Latn")
    assert parse_pair_tags("en-de-DE") == ("en", "de-DE")


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        *((name, ("en", "de")) for name in ("en-de", "EN-DE", "en_de", "eng-deu")),
        *((name, tuple(name.split("-"))) for name in ("en-sl", "de-it", "en-id", "ro-en")),
        *((name, ("", name)) for name in ("es-AR", "fr-CA", "zh-Hant", "de")),
        *{"pt_BR": ("", "pt-BR"), "pt-br": ("", "pt-BR"), "en-gb": ("", "en-GB")}.items(),
        ("en_US-fr_CA", ("en-US", "fr-CA")),
        *((name, None) for name in ("src", "dev", "new-old", "my-data", "mt", "de-v2", "en-xx")),
    ],
)
def test_a_folder_names_a_pair_or_a_locale(name, tags):
    assert folder_tags(name) == tags


def test_columns_that_only_look_like_languages_are_none():
    assert not any(map(column_tag, ["id", "mt", "No", "src", "ref", "is_good", "mt_text", "run", "comment", "pe"]))
    assert list(map(column_tag, ["kk", "id-ID", "eng", "de (new)"])) == ["kk", "id-ID", "en", "de"]


def test_a_models_token_for_a_language():
    tokens = ["zho_Hant", "zho_Hans", "prs_Arab", "pes_Arab", ">>ara<<", ">>arb<<", "kaz_Cyrl", "srp_Cyrl", "srp_Latn"]
    found = [language_token(code, tokens, "m") for code in ("zh", "fa", "prs", "ar", "kk")]
    assert found == ["zho_Hans", "pes_Arab", "prs_Arab", ">>arb<<", "kaz_Cyrl"]
    with pytest.raises(InputError, match="srp_Cyrl or srp_Latn"):
        language_token("sr", tokens, "m")


@pytest.mark.slow
def test_pairs_and_names_need_no_babel():
    code = """import sys; sys.modules["babel"] = None
from qe_ray.text.languages import *
print(parse_pair("en_US-de"), *map(english_name, ["de", "zh", "bn"]))"""
    expected = ["en-de", *map(english_name, ["de", "zh", "bn"])]
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == expected
