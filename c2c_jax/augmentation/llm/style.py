"""Rewriting text in a corpus's casing, punctuation and tokenization, as learned from it."""

import re
from collections import Counter
from collections.abc import Iterable

import regex

from c2c_jax.data.tokens import CLITIC
from c2c_jax.data.utterance import Utterance
from c2c_jax.formats import Corpus

# A corpus has a convention if at most this share of its utterances break it.
_MAX_EXCEPTION_SHARE = 0.03

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2011", "''\"\"-")
_INVISIBLE = regex.compile(r"[\p{Cf}--[\u200c\u200d]]", regex.VERSION1)
_PUNCTUATION = regex.compile(r'[\p{Terminal_Punctuation}"()\u00a1\u00bf\u2013\u2014\u2026]+')
_INNER_MARK = re.compile(r"(?<=\w)[^\w\s](?=\w)")
_SPACED_MARK = re.compile(r"(?<=\w)( )?([^\w\s])((?(1) ?))(?=\w)")
_REPEATED_UNIT = re.compile(r"([A-Z]{3,}?|[#0])\1+")


class CorpusStyle:
    def __init__(self, corpus: Corpus):
        self._corpus = corpus
        self._vocabulary = {token for utterance in corpus for token in utterance.tokens}
        texts = [utterance.text for utterance in corpus]
        self._characters = characters = set("".join(texts))
        self._quotes = {code: to for code, to in _QUOTES.items() if chr(code) not in characters}
        # Tokens in capitals are acronyms or placeholders, such as `<UNK>`.
        self._is_lower_case = any(map(str.islower, characters)) and _is_rare(
            any(not token.isupper() and token != token.lower() for token in utterance.tokens)
            for utterance in corpus
        )
        self._is_upper_case = any(map(str.isupper, characters)) and _is_rare(
            text != text.upper() for text in texts
        )
        self._starts_lower = _is_rare(text[0].isupper() for text in texts)
        self._starts_upper = _is_rare(text[0].islower() for text in texts)
        self._lacks_final_mark = _is_rare(_is_punctuation(u.tokens[-1][-1]) for u in corpus)
        self._lacks_punctuation = _is_rare(any(map(_is_punctuation, u.tokens)) for u in corpus)
        self._digit_mask = None if characters & set("123456789") else self._find_digit_mask()
        # Raw text has one tokenizer, but a tokenized corpus may have `i 'd` or `i ' d`.
        is_raw = corpus.document and corpus.document.rows[0].annotated_text
        forms = Counter(m.groups("") for t in texts if not is_raw for m in _SPACED_MARK.finditer(t))
        self._mark_forms = {form[1]: "".join(form) for form, _ in reversed(forms.most_common())}

    def build_utterance(
        self, pieces: Iterable[tuple[str, str | None]], intent: str | None
    ) -> Utterance:
        """Builds an utterance from pieces of text, each with its slot or None."""
        chunks = [(slot, list(self.tokenize_text(text, bool(slot)))) for text, slot in pieces]
        (first_slot, first), (last_slot, last) = chunks[0], chunks[-1]
        while self._lacks_final_mark and not last_slot and last and _is_punctuation(last[-1]):
            last.pop()
        if first and not first_slot:
            if self._starts_upper and first[0].islower():
                first[0] = first[0].capitalize()
            elif self._starts_lower and first[0].istitle() and first[0] not in self._vocabulary:
                first[0] = first[0].lower()
        return Utterance.from_chunks(chunks, intent)

    def tokenize_text(self, text: str, is_value: bool) -> tuple[str, ...]:
        words = _INVISIBLE.sub("", text).translate(self._quotes).split()
        tokens: list[str] = []
        for word in " ".join(map(self._rewrite_word, words)).split():
            is_clitic = CLITIC.fullmatch(word) and self._mark_forms.get("'") != " ' "
            tokens += [word] if is_clitic and not is_value else self._corpus.tokenize(word)
        # In a cased corpus, the punctuation of a value is part of its spelling.
        if self._lacks_punctuation and (self._is_lower_case or not is_value):
            tokens = [
                stripped for token in tokens if (stripped := self._strip_marks(token, is_value))
            ]
        return tuple(tokens)

    def _rewrite_word(self, word: str) -> str:
        if word in self._vocabulary:
            return word
        mask = self._digit_mask
        if self._is_upper_case:
            word = word.upper()
        elif self._is_lower_case and not (mask and mask in word):
            word = word.replace("\u0130", "i").lower()  # lower() gives this one a combining dot.
        if mask:
            word = re.sub(r"\d", mask, re.sub(r"(?<=\d)[:,.](?=\d)", "", word))
        core = word[:-1] if _is_punctuation(word[-1]) else word
        return word if core in self._vocabulary else _INNER_MARK.sub(self._rewrite_mark, word)

    def _rewrite_mark(self, match: re.Match[str]) -> str:
        suffix = re.split(r"\W", match.string[match.end() :])[0]
        if match[0] == "'" and "'" not in self._characters and suffix in self._vocabulary:
            return " "  # The corpus has `what s`.
        return self._mark_forms.get(match[0], match[0])

    def _strip_marks(self, token: str, is_value: bool) -> str:
        """Keeps `st.` if the corpus has it, and in a value any mark that the corpus has."""
        is_known = token in self._vocabulary or (is_value and token[-1] in self._characters)
        if is_known and not _is_punctuation(token):
            return token
        return regex.sub(rf"{_PUNCTUATION.pattern}$", "", token)

    def _find_digit_mask(self) -> str | None:
        """The string that replaces each digit, as `DIGIT` does in `DIGITDIGIT`."""
        matches = filter(None, map(_REPEATED_UNIT.fullmatch, sorted(self._vocabulary)))
        units = Counter(match[1] for match in matches)
        # One repeated token could be a word; a mask occurs in several lengths.
        masks = [unit for unit, count in units.items() if count + (unit in self._vocabulary) > 1]
        return masks[0] if masks and not self._is_upper_case else None


def _is_punctuation(token: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(token))


def _is_rare(exceptions: Iterable[bool]) -> bool:
    flags = list(exceptions)
    return sum(flags) <= _MAX_EXCEPTION_SHARE * len(flags)
