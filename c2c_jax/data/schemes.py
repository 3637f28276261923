"""Tag schemes. In memory all tags are BIO; a scheme's name is in lower case if its tags are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, pairwise

from c2c_jax.data.utterance import find_tag_spans

BARE = "IO"
"""The scheme in which a tag is `O` or a slot name with no prefix."""
SAMPLE_SIZE = 5000
"""The number of utterances that `detect_scheme` looks at."""

# A slot name can contain spaces, but `B-city O` is two tags.
_TAG = re.compile(
    r"O|([BIESLUM])-(?!.* (?-i:O|[BIESLUM]-\S+)(?: |$))\s*(\S.*)", re.IGNORECASE | re.ASCII
)
# `B_city`, `city-B` and `B` are malformed prefixed tags, not slot names.
_BARE_TAG = re.compile(r"(?![BI]([-_.]|$)|.*[-_][BI]$|(.* )?O( |$))[^\W\d_].*")
# The prefix of a span's only, first, inner and last token.
_PREFIXES = {"BIO": "BBII", "IOB1": "IIII", "BIOES": "SBIE", "BILOU": "UBIL", "BMES": "SBME"}
# A BIO file has a few orphan I- tags at most; in an IOB1 file nearly every span opens with one.
_MIN_IOB1_RATIO = 9


@lru_cache(maxsize=4096)
def is_tag(text: str, scheme: str = "BIO") -> bool:
    """Whether `text` is a tag. Every scheme but `BARE` accepts the prefixes of all of them."""
    if scheme == BARE:
        return text == "O" or _BARE_TAG.fullmatch(text) is not None
    return _TAG.fullmatch(text) is not None


def check_tag(tag: object, scheme: str = "BIO") -> None:
    if not (isinstance(tag, str) and is_tag(tag, scheme)):
        expected = "O or a slot name" if scheme == BARE else "a BIO tag, nor IOB1, BIOES or BILOU"
        raise ValueError(f"{tag!r:.60} is not {expected}")


def has_bare_tags(tag_counts: Counter[str]) -> bool:
    """Whether the tags include `O`, and more of the others lack a prefix than have one."""
    prefixed_count = sum(n for tag, n in tag_counts.items() if len(tag) > 1 and is_tag(tag))
    bare_count = sum(n for tag, n in tag_counts.items() if is_tag(tag, BARE) and not is_tag(tag))
    return tag_counts["O"] > 0 and bare_count > prefixed_count


def detect_scheme(sequences: Iterable[Iterable[str]]) -> str:
    """Returns the scheme that most spans follow, so that a stray tag does not decide it."""
    sample = islice(sequences, SAMPLE_SIZE)
    bigram_counts = Counter(bigram for tags in sample for bigram in pairwise(("", *tags, "")))
    tag_counts, prefixes, first_prefixes, last_prefixes = (Counter[str]() for _ in range(4))
    for (previous_tag, tag), count in bigram_counts.items():
        previous_prefix, previous_slot = _split_tag(previous_tag)
        prefix, slot = _split_tag(tag)
        tag_counts[tag] += count
        prefixes[prefix] += count
        if slot and slot != previous_slot:
            first_prefixes[prefix] += count
        if previous_slot and (slot != previous_slot or prefix in "BSU"):
            last_prefixes[previous_prefix] += count
    if has_bare_tags(tag_counts):
        return BARE
    if sum(last_prefixes[prefix] for prefix in "ESLU") <= last_prefixes.total() / 2:
        is_iob1 = first_prefixes["I"] > _MIN_IOB1_RATIO * first_prefixes["B"]
        name = "IOB1" if is_iob1 else "BIO"
    elif prefixes["L"] + prefixes["U"] > prefixes["E"] + prefixes["S"]:
        name = "BILOU"
    else:
        name = "BMES" if prefixes["M"] > prefixes["I"] else "BIOES"
    cases = Counter[bool]()
    for tag, count in tag_counts.items():
        cases[tag[:1].islower()] += count * is_tag(tag)
    return name.lower() if cases[True] > cases[False] else name


def convert_to_bio(tags: Sequence[str], scheme: str) -> tuple[str, ...]:
    """Converts `tags` from `scheme`. In BIO an orphan I- tag stays, for `c2c inspect` to report."""
    if scheme == "BIO":
        return tuple(map(_normalize_bio_tag, tags))
    converted, open_slot = [], None
    for tag in tags:
        bio_tag, open_slot = _convert_tag(tag, open_slot, scheme)
        converted.append(bio_tag)
    return tuple(converted)


def convert_from_bio(tags: Sequence[str], scheme: str) -> Sequence[str]:
    """Converts BIO `tags` to `scheme`. Raises `ValueError` if that would merge two spans."""
    if scheme == "BIO":
        return tags
    converted = ["o" if scheme.islower() else "O"] * len(tags)
    for start, end, slot in find_tag_spans(tags):
        follows_same_slot = start > 0 and tags[start - 1][2:] == slot
        if scheme == BARE:
            if follows_same_slot:
                raise ValueError(f"tags with no prefix cannot separate adjacent {slot} values")
            converted[start:end] = [slot] * (end - start)
            continue
        only, first, inner, last = tuple(_PREFIXES[scheme.upper()])
        prefixes = only if end - start == 1 else first + inner * (end - start - 2) + last
        if follows_same_slot and prefixes[0] == "I":
            prefixes = "B" + prefixes[1:]
        prefixes = prefixes.lower() if scheme.islower() else prefixes
        converted[start:end] = [f"{prefix}-{slot}" for prefix in prefixes]
    return converted


@lru_cache(maxsize=4096)
def _normalize_bio_tag(tag: str) -> str:
    """In BIO a tag does not depend on the previous one. The cache also interns the result."""
    return _convert_tag(tag, None, "BIO")[0]


def _split_tag(tag: str) -> tuple[str, str | None]:
    """Returns the prefix in upper case and the slot, or `("", None)` if `tag` is invalid."""
    match = _TAG.fullmatch(tag)
    return (tag[0].upper(), match[2]) if match else ("", None)


@lru_cache(maxsize=4096)
def _convert_tag(tag: str, open_slot: str | None, scheme: str) -> tuple[str, str | None]:
    """Returns the BIO tag, and the slot that the next tag can continue."""
    check_tag(tag, scheme)
    prefix, slot = ("I", tag) if scheme == BARE and tag != "O" else _split_tag(tag)
    is_inside = prefix in "IMEL" and (slot == open_slot or scheme.upper() == "BIO")
    bio_tag = f"{'I' if is_inside else 'B'}-{slot}" if slot else "O"
    return bio_tag, slot if prefix in "BIM" else None
