"""Enough of each language to turn a sentence into its opposite and leave it fluent."""

from collections.abc import Sequence

# How a verb is negated, the verbs for which that holds, and the words that negate by themselves.
_RULES = {
    "cs": ("ne{}", "byl byla bylo byly jsou může můžete má mají bude lze", "nikdy nikoli"),
    "da": ("{} ikke", "er var kan har skal vil", "ikke aldrig"),
    "de": ("{} nicht", "ist sind war waren wird werden wurde wurden kann können darf muss hat", "nicht nie niemals"),
    "en": ("{} not", "is are was were will must should may could would can", "not never"),
    "es": ("no {}", "es son está están puede pueden debe fue ha tiene", "no nunca"),
    "fr": ("ne {} pas", "sont peut peuvent pouvez doit devez sera seront fut", "pas jamais"),
    "hi": ("नहीं {}", "है हैं था थी होगा", "नहीं मत"),
    "id": ("tidak {}", "dapat akan bisa boleh ada", "tidak jangan bukan"),
    "it": ("non {}", "è sono può puoi deve ha sarà era", "non"),
    "nl": ("{} niet", "is zijn was wordt worden kan kunt mag moet", "niet nooit"),
    "pl": ("nie {}", "jest są był może można będzie ma", "nie"),
    "pt": ("não {}", "é são está estão pode deve foi será tem", "não nunca"),
    "ro": ("nu {}", "este sunt poate trebuie va are era", "nu"),
    "ru": ("не {}", "был была было были может можете будет будут должен является", "не"),
    "sv": ("{} inte", "är var kan har ska får", "inte aldrig"),
    "uk": ("не {}", "був була було може можете буде", "не"),
    "vi": ("không {}", "được cần có phải", "không chưa"),
    "zh": ("不 {}", "是 会 能 可以 需要 应该 支持 允许 包括", "不 未 没有 无法"),
}
# Start, end, and the words that take their place.
Change = tuple[int, int, list[str]]


def opposites(words: Sequence[str], language: str) -> tuple[list[Change], list[Change]]:
    """The changes that lose a negation, and those that add one."""
    if language not in _RULES:
        return [], []
    pattern, verbs, negators = _RULES[language][0], *map(str.split, _RULES[language][1:])
    negated = {verb: pattern.format(verb).split() for verb in verbs}
    lost: list[Change] = []
    for at, word in enumerate(words):
        fused = [verb for verb, form in negated.items() if form == [word]]
        if fused or (word in negators and language != "fr"):
            lost.append((at, at + 1, fused))
        elif word in negators and at >= 2 and words[at - 2] == "ne":
            lost.append((at - 2, at + 1, [words[at - 1]]))
    if lost or any(word in negators for word in words):
        return lost, []
    return [], [(at, at + 1, negated[word]) for at, word in enumerate(words) if word in negated]
