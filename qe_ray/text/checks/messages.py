"""An ICU message must compile, and choose its branches as the source does."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from qe_ray.text import cldr, icu
from qe_ray.text.flags import Flag, shortened

_PLURAL_KEY = re.compile(r"zero|one|two|few|many|other|=\d+(?:\.\d+)?")
_GENDERS = frozenset(["male", "female", "masculine", "feminine", "neuter", "m", "f", "other"])
_QUOTING = re.compile(r"(?<=[^\W\d])'(?=[{#])")
_LONGEST_COMPILED = 10_000


@cache
def _categories(language: str) -> Counter[str]:
    """How many of the numbers up to 200 each plural category serves."""
    locale = cldr.locale(language)
    return Counter(map(locale.plural_form, range(201))) if locale else Counter()


def serves_one_number(key: str, language: str) -> bool:
    """French `one` serves 0 and 1, and counts too. Russian `one` also serves 21."""
    return key.startswith("=") or (key != "other" and _categories(language)[key] <= 2)


def _compiles(text: str) -> bool:
    from icu4py.messageformat import MessageFormat

    try:
        MessageFormat(text, "en")
    except ValueError:
        return False
    return True


def broken(src: str, mt: str, cause: object) -> Flag:
    if (quote := _QUOTING.search(mt)) and not _QUOTING.search(src):
        return Flag("placeholder", "in ICU, this apostrophe quotes what follows; write ’ or ''", *quote.span())
    return Flag("placeholder", f"the ICU message does not compile: {cause}")


def _fault(choice: icu.Choice, twin: icu.Choice | None, language: str) -> str | None:
    keys, name = choice.branches.keys(), shortened(choice.name)
    if twin and (twin.kind != choice.kind):
        return f"the {twin.kind} of {name} became a {choice.kind}"
    if choice.kind != "select" and (key := next((key for key in keys if not _PLURAL_KEY.fullmatch(key)), None)):
        return f"{shortened(key)} is no plural category; ICU's keywords stay in English"
    if "other" not in keys and (not twin or "other" in twin.branches):
        return f"the {choice.kind} of {name} has no branch `other`, and so does not compile"
    if choice.kind == "select" and twin and (new := keys - twin.branches) and (lost := twin.branches - keys):
        return f"the branch {shortened(min(lost))} became {shortened(min(new))}"
    if choice.kind == "plural" and "one" in keys and "few" not in keys and _categories(language)["few"]:
        one, other = (icu.branch(choice.branches.get(key, []), {}).text for key in ("one", "other"))
        return f"the plural of {name} lacks the branch `few`, which the language needs" if one != other else None
    return None


def structure(src: str, mt: str, source: icu.Message, target: icu.Message, language: str) -> Iterator[Flag]:
    """A translation may add plural forms, and drop a plural or a gender that its language does not mark."""
    twins = {choice.name: choice for choice in icu.choices(source)}
    kinds = {(choice.name, choice.kind): choice for choice in icu.choices(source)}
    arguments = set(re.findall(r"\{\s*+([\w.]++)", src))
    flags = []
    for choice in icu.choices(target):
        twin = kinds.get((choice.name, choice.kind)) or twins.get(choice.name)
        unknown = choice.name not in arguments and f"the argument {shortened(choice.name)} is not in the source"
        if fault := unknown or _fault(choice, twin, language):
            flags.append(Flag("placeholder", fault, choice.start, choice.end))
    if not flags and max(len(src), len(mt)) <= _LONGEST_COMPILED and _compiles(src) and not _compiles(mt):
        flags.append(broken(src, mt, "check its braces and keywords"))
    for name in [] if flags else sorted(twins.keys() - {choice.name for choice in icu.choices(target)}):
        if twins[name].kind == "select" and not twins[name].branches.keys() <= _GENDERS:
            flags.append(Flag("placeholder", f"the select of {shortened(name)} is missing"))
    yield from flags
