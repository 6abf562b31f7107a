"""Languages as users write them, and as translation models spell them. A language is bare, zh; a tag is full, zh-TW."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

from qe_ray.errors import InputError
from qe_ray.text import cldr

# Where we part from CLDR. It has no alias for some of FLORES' codes, and takes src for Sardinian.
_ALIASES = {"pbt": "ps", "quy": "qu", "fuv": "ff", "tgl": "tl", "twi": "tw", "src": "src"}
_NAMES = {"bn": "Bengali", "nb": "Norwegian"}
# Codes that mean something else as the name of a column or a folder.
_OTHER_MEANINGS = re.compile("id|mt|no|to|ts|os|or|an|st|sd|ln|lo|io|ie|co|cat|run|may|per|div|lat|mon|sun|nav|ori|bak")
# A model may have a token for a macrolanguage too, or for another script.
_PREFERRED_TOKENS = ("arb", "est", "lvs", "npi", "pbt", "pes", "swh", "zho_Hans", "cmn_Hans")
_TAG = re.compile(
    r"(?P<language>[a-z]{2,3})(?:[-_](?P<script>[a-z]{4}))?(?:[-_](?P<region>[a-z]{2}|\d{3}))?"
    r"(?:[-_](?:\d{4}|valencia|posix|x-[\w-]+))?(?:\.utf-?8)?(?:@(?P<modifier>[a-z]+))?"
)
_BETWEEN = re.compile(r"\s*(?:->|[>→/:|])\s*|\s+-\s+|\s+|[-_]")
_LONGEST_PAIR = 100


@cache
def _codes(kind: str) -> dict[str, str]:
    names = [*cldr.english(kind).items(), *(_NAMES.items() if kind == "languages" else ())]
    return {name.lower(): code for code, name in names if "_" not in code}


def _canonical(code: str) -> str:
    alias = _ALIASES.get(code) or cldr.table("language_aliases").get(code, code)
    # CLDR also folds living codes into others: tl into fil, prs into fa_AF.
    return alias if len(alias) == 2 and code != "tw" else code


def _named_tag(text: str) -> str | None:
    name, _, details = text.removesuffix(")").partition("(")
    if not (language := _codes("languages").get(name.strip())):
        return None
    parts = [part.strip() for part in details.split(",")]
    subtags = [_codes(kind)[part] for kind in ("scripts", "territories") for part in parts if part in _codes(kind)]
    return "-".join([language, *subtags])


@lru_cache(1024)
def parse_tag(text: str) -> str | None:
    """`sr-Latn` from sr_Latn, srp_Latn, sr@latin or Serbian (Latin)."""
    plain = text.strip().lower()
    if not (tag := _TAG.fullmatch(plain)):
        return _named_tag(plain)
    script = tag["script"] or (tag["modifier"] and _codes("scripts").get(tag["modifier"])) or ""
    return "-".join(filter(None, [_canonical(tag["language"]), script.title(), (tag["region"] or "").upper()]))


def language_of(tag: str) -> str:
    return tag.partition("-")[0]


def script_of(tag: str) -> str:
    """The script that a tag asks for, or "". Of regions, only those of Chinese settle it."""
    language, *subtags = tag.split("-")
    if subtags and len(subtags[0]) == 4:
        return subtags[0]
    if language == "zh" and subtags:
        return "Hant" if subtags[0] in ("TW", "HK", "MO") else "Hans"
    return ""


def parse_language(text: str) -> str | None:
    """`de` from de, de-DE, deu_Latn or German."""
    return language_of(tag) if (tag := parse_tag(text)) else None


def column_tag(name: str) -> str | None:
    """The language that a column is named after, as in de, pt_BR or German (Germany). `id` is no Indonesian."""
    plain = name.partition("(")[0].strip()
    if not (tag := parse_tag(name) or parse_tag(plain)) or _OTHER_MEANINGS.fullmatch(plain.lower()):
        return None
    if re.fullmatch(r"[a-z]{2}[-_][A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}|fil|ceb|yue|ckb", plain):
        return tag
    language, _, rest = tag.partition("-")
    # mt_text and is_good have the shape of a language with a script.
    scripts_exist = all(part in cldr.english("scripts") for part in rest.split("-") if len(part) == 4)
    return tag if len(language) == 2 and english_name(language) and scripts_exist else None


def column_language(name: str) -> str | None:
    return language_of(tag) if (tag := column_tag(name)) else None


@lru_cache(1024)
def parse_pair_tags(text: str) -> tuple[str, str] | None:
    """From en-de, EN_DE, en>de or en-US_de-DE. None if it is no pair, or could be either of two."""
    text, readings = text.strip(), []
    for gap in _BETWEEN.finditer(text) if len(text) <= _LONGEST_PAIR else ():
        if (source := parse_tag(text[: gap.start()])) and (target := parse_tag(text[gap.end() :])):
            readings.append((source, target, text[gap.end() : gap.end() + 2].islower()))
    # In en-pt-BR either hyphen could part the two languages, but a region is written in capitals.
    fitting = [reading for reading in readings if reading[2]] or readings
    pairs = {(language_of(source), language_of(target)) for source, target, _ in fitting}
    return fitting[0][:2] if len(pairs) == 1 else None


def parse_pair(text: str) -> str | None:
    """`en-de`, without scripts and regions."""
    return "-".join(map(language_of, tags)) if (tags := parse_pair_tags(text)) else None


def _is_locale(name: str) -> bool:
    """es-AR by its case, and pt-br because Portuguese is Brazil's language. English is too many countries'."""
    if not (parts := re.fullmatch(r"([A-Za-z]{2,3})[-_]([A-Za-z]{2})", name)):
        return False
    language, region = parts[1].lower(), parts[2].upper()
    status = cldr.table("territory_languages").get(region, {}).get(language, {}).get("official_status")
    is_official = status in ("official", "de_facto_official") and language != "en"
    return is_official or (parts[1].islower() and parts[2].isupper())


def folder_tags(name: str) -> tuple[str, str] | None:
    """The source and target that a folder is named after. A locale, such as fr-CA, names no source."""
    tags = None if _is_locale(name) else parse_pair_tags(name)
    if tags and all(column_tag(tag) or tag in ("id", "mt", "no") for tag in tags):
        return tags
    tag = column_tag(name)
    region = tag.rpartition("-")[2] if tag else ""
    return ("", tag) if tag and (not region.isupper() or region in cldr.english("territories")) else None


def usual_pair(pair: str) -> str:
    """For one that was stored or set as eng-deu or en-iw."""
    return parse_pair(pair) or pair


def languages_of(pair: str | None) -> tuple[str, str]:
    source, _, target = (pair or "").partition("-")
    return source, target


def english_name(language: str) -> str | None:
    return _NAMES.get(language) or cldr.english("languages").get(language)


def language_token(language: str, tokens: Collection[str], model: object) -> str:
    """Among tokens such as __de__, de_DE, deu_Latn or >>deu<<."""
    names = {token: token.strip("_<>") for token in tokens}
    own = {token: name for token, name in names.items() if _canonical(name.partition("_")[0]) == language}
    for code in (language, *_PREFERRED_TOKENS, *sorted(name.partition("_")[0] for name in own.values())):
        exact = [token for token, name in own.items() if name == code]
        if fitting := exact or [token for token, name in own.items() if name.startswith(f"{code}_")]:
            if len(fitting) > 1:
                raise InputError(f"{model}: the language {language} could be {' or '.join(sorted(fitting))}")
            return fitting[0]
    raise InputError(f"{model}: has no token for the language {language}; check `pair`, or try its three-letter code")
