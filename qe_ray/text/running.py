"""Words put back together as running text. Only the words decide, so raw and tokenised input come out alike."""

import re
from collections.abc import Sequence

# Thai, Lao, Myanmar, Khmer, kana, Han, and their punctuation. Korean has spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u30ff\u3400-\u9fff\uff00-\uffef]")
_CLOSING = re.compile(r"[.,;:!?)\]}%…।،؛؟۔’]+|['’](?:s|t|d|m|re|ve|ll)|n['’]t", re.IGNORECASE)
_OPENING = frozenset("([{¿¡$£‘")
_QUOTES = frozenset('"“”„«»')


def running_text(words: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """The text, and where each word lies in it."""
    pieces, places, quoted, joins_next = [], [], False, True
    length = unopened_quotes = 0
    for word in words:
        quoted ^= word in _QUOTES
        closes = not quoted if word in _QUOTES else _CLOSING.fullmatch(word) or _UNSPACED.match(word)
        pieces.append(word if joins_next or closes else f" {word}")
        length += len(pieces[-1])
        places.append((length - len(word), length))
        unopened_quotes += word.count("’") - word.count("‘")
        # Moses leaves a curly apostrophe on its own, as in don ’ t.
        elided = unopened_quotes > 0 if word == "’" else len(word) > 1 and word[-1] in "'’"
        joins_next = word in _OPENING or elided or (quoted and word in _QUOTES)
    return "".join(pieces), places
