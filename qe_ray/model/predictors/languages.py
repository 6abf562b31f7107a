"""How translation models spell a language."""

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
