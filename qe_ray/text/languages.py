"""Language pairs as users write them, and as translation models spell them."""

import re
from collections.abc import Collection

from qe_ray.errors import InputError

# Two-letter code, English name, then three-letter codes as NLLB and OPUS-MT use them.
_TABLE = """
ar Arabic arb ara, bg Bulgarian bul, bn Bengali ben, ca Catalan cat, cs Czech ces, da Danish dan, de German deu,
el Greek ell, en English eng, es Spanish spa, et Estonian est, fa Persian pes, fi Finnish fin, fr French fra,
gu Gujarati guj, he Hebrew heb, hi Hindi hin, hr Croatian hrv, hu Hungarian hun, id Indonesian ind, is Icelandic isl,
it Italian ita, ja Japanese jpn, km Khmer khm, ko Korean kor, lt Lithuanian lit, lv Latvian lvs lav, mr Marathi mar,
nb Norwegian nob, ne Nepali npi, nl Dutch nld, pl Polish pol, ps Pashto pbt pus, pt Portuguese por, ro Romanian ron,
ru Russian rus, si Sinhala sin, sk Slovak slk, sl Slovenian slv, sr Serbian srp, sv Swedish swe, sw Swahili swh,
ta Tamil tam, te Telugu tel, th Thai tha, tr Turkish tur, uk Ukrainian ukr, ur Urdu urd, vi Vietnamese vie,
yo Yoruba yor, zh Chinese zho_Hans cmn_Hans
"""
_LANGUAGES = {code: (name, longer) for code, name, *longer in map(str.split, _TABLE.split(","))}
_CODES = {spelling.lower(): code for code, (name, longer) in _LANGUAGES.items() for spelling in (name, *longer)}
# A language, then perhaps a script and a region, as in zh-Hans-CN, pt_BR or es-419.
_TAG = r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?"
_BETWEEN = re.compile(r"\s*(?:->|[>→/:|])\s*|\s+-\s+|\s+|[-_]")


def parse_language(text: str) -> str | None:
    """`de` from de, de-DE, de_CH or German."""
    plain = text.strip().lower()
    if plain.isalpha() and len(plain) > 3:
        return _CODES.get(plain)
    return tag[1] if (tag := re.fullmatch(_TAG, plain)) else None


def column_language(name: str) -> str | None:
    """The language that a column is named after, as in de, pt_BR or German (Germany). `id` is no Indonesian."""
    plain = name.partition("(")[0].strip()
    language = parse_language(plain)
    with_region = re.fullmatch(r"[a-z]{2}[-_][A-Z]{2}", plain)
    return language if (language in _LANGUAGES and plain.lower() != "id") or with_region else None


def parse_pair(text: str) -> str | None:
    """`en-de` from en-de, EN_DE, en>de or en-US_de-DE. None if it is no pair, or could be either of two."""
    text, readings = text.strip(), {}
    for cut in _BETWEEN.finditer(text):
        sides = text[: cut.start()], text[cut.end() :]
        if None not in (languages := tuple(map(parse_language, sides))):
            # In en-pt-BR either hyphen could part the two languages, but a region is written in capitals.
            readings["-".join(map(str, languages))] = sides[1][:2].islower()
    fitting = list(readings) if len(readings) == 1 else [pair for pair, lower in readings.items() if lower]
    return fitting[0] if len(fitting) == 1 else None


def languages_of(pair: str | None) -> tuple[str, str]:
    source, _, target = (pair or "").partition("-")
    return source, target


def english_name(language: str) -> str | None:
    return _LANGUAGES[language][0] if language in _LANGUAGES else None


def language_token(language: str, tokens: Collection[str], model: object) -> str:
    """Among tokens such as __de__, de_DE, deu_Latn or >>deu<<."""
    for code in (language, *_LANGUAGES.get(language, ("", []))[1]):
        bare = {token: token.strip("_<>") for token in tokens}
        exact = [token for token, name in bare.items() if name == code]
        if fitting := exact or [token for token, name in bare.items() if name.startswith(f"{code}_")]:
            if len(fitting) > 1:
                raise InputError(f"{model}: the language {language} could be {' or '.join(sorted(fitting))}")
            return fitting[0]
    raise InputError(f"{model}: has no token for the language {language}; check `pair`, or try its three-letter code")
