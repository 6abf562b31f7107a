"""Exact checks for what a client always rejects. In doubt they stay silent, and leave the verdict to the model."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from qe_ray.text import icu
from qe_ray.text.checks import amounts, arguments, codes, debris, language, messages, numbers, shape, terms
from qe_ray.text.checks.consistency import inconsistent
from qe_ray.text.checks.texts import Texts
from qe_ray.text.context import RowContext
from qe_ray.text.flags import MOST_FLAGS, Flag, shortened
from qe_ray.text.glossary import Glossary
from qe_ray.text.languages import language_of
from qe_ray.text.markup import without

__all__ = ["check", "inconsistent"]

Check = Callable[[Texts], Iterator[Flag]]
_CHECKS: tuple[Check, ...] = (
    *(codes.tags, codes.markdown, codes.code_spans, arguments.placeholders, codes.urls, codes.link_labels),
    *(numbers.numbers, amounts.tolerances, amounts.part_numbers),
    *(debris.debris, shape.repetition, shape.length, shape.too_long),
)
# In Java's MessageFormat, any apostrophe quotes up to the next.
_JAVA_QUOTED = re.compile(r"'[^']*+'?")


def _run(one: Check, texts: Texts) -> list[Flag]:
    return list(itertools.islice(one(texts), MOST_FLAGS))


def _fits_other_source(one: Check, texts: Texts) -> bool:
    """A plural form may follow the singular or the plural, but one that serves many numbers must show which."""
    context = replace(texts.context, other_source=texts.src.text)
    other = Texts.of(texts.context.other_source, texts.mt.text, context, texts.number)
    lacks_number = len(other.src.placeholders) < len(texts.src.placeholders) and not context.number_optional
    return not (one is arguments.placeholders and lacks_number) and not _run(one, other)


def _plain(texts: Texts, glossary: Glossary | None) -> list[Flag]:
    src, mt, flags = texts.src, texts.mt, []
    for one in _CHECKS:
        if (found := _run(one, texts)) and not (texts.context.other_source and _fits_other_source(one, texts)):
            flags += found
    wanted = glossary.terms_in(src.prose, src.tag, mt.tag) if glossary else []
    flags += itertools.islice(terms.terms(wanted, mt.prose, mt.language), MOST_FLAGS)
    free = language.without_protected(texts, [*texts.context.protected, *(t.source for t in wanted if t.is_name)])
    flags += _run(language.untranslated, free) or _run(language.language, free)
    return flags + _run(language.source_language, free)


def _branch(source: icu.Message, pair: icu.BranchPair, context: RowContext, counts: set[str]) -> Texts:
    name, key = next(((name, key) for name, key in reversed(pair.selection.items()) if name in counts), ("", "other"))
    # Russian `one` may say what the source says for `other`. A branch such as =0 has a text of its own.
    is_category = key != "other" and not key.startswith("=")
    other = icu.branch(source, pair.selection | {name: "other"}).text if is_category else ""
    optional = messages.serves_one_number(key, language_of(context.target_tag))
    own = replace(context, number_optional=optional, other_source=other, formats=frozenset())
    return Texts.of(pair.src.text, pair.mt.text, own, f"{{{name}}}" if name else "")


def _message(src: str, mt: str, source: icu.Message, context: RowContext, glossary: Glossary | None) -> list[Flag]:
    try:
        target = icu.parse(mt)
    except icu.MessageError as error:
        return [messages.broken(src, mt, error)]
    broken = messages.structure(src, mt, source, target, language_of(context.target_tag))
    if flags := list(itertools.islice(broken, MOST_FLAGS)):
        return flags
    counts = {choice.name for choice in icu.choices(target) if choice.kind != "select"}
    # What lies outside the branches is in each of them, and is flagged once.
    found: dict[Flag, Flag] = {}
    for pair in icu.paired(source, target):
        texts = _branch(source, pair, context, counts)
        where = f", in the branch {shortened('/'.join(pair.selection.values()))}" if pair.selection else ""
        for flag in _plain(texts, glossary):
            if flag.start is not None and flag.end is not None:
                start, end = pair.mt.origin(flag.start, flag.end)
                flag = replace(flag, start=start, end=end)
            found.setdefault(flag, replace(flag, message=flag.message + where))
    return list(found.values())


def _as_java_reads(text: str) -> str:
    quoted = _JAVA_QUOTED.finditer(text)
    return without(text, [(at, at + 1) for own in quoted for at in range(*own.span()) if text[at] in "{}"])


def check(
    src: str, mt: str, pair: str | None, context: RowContext | None = None, glossary: Glossary | None = None
) -> list[Flag]:
    if not mt.strip():
        return [Flag("empty", "the translation is empty")] if src.strip() else []
    source_tag, target_tag = (context or RowContext()).tags(pair)
    context = replace(context or RowContext(), source_tag=source_tag, target_tag=target_tag)
    if icu.has_choice(src) or icu.has_choice(mt):
        try:
            return _message(src, mt, icu.parse(src), context, glossary)
        except icu.MessageError:
            pass  # The source is no ICU message after all.
    if "java-format" in context.formats:
        src, mt = _as_java_reads(src), _as_java_reads(mt)
    return _plain(Texts.of(src, mt, context), glossary)
