"""Detects the encoding of a text file."""

import math

UTF_8 = "utf_8"

# Latin code pages decode each other's files to valid letters, and charset-normalizer cannot rank
# them. The right one gives the letters of a single language.
_WESTERN = ("äöüß", "àâçéèêëîïôùûœ", "áéíóúñü¿¡", "áàâãçéêíóôõú", "àèéìòù", "åäöæøé", "áðéíóúýþæö")
_LATIN_ALPHABETS = {
    "cp1252": _WESTERN,
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áéíóöőúüű", "ăâîşţ", "čćđšž"),
    "cp1254": ("çğıöşüâ",),
    "mac_roman": _WESTERN,
}
_PUNCTUATION = "\u2018\u2019\u201c\u201d\u2013\u2014…€£"
_OTHER_CODE_PAGES = (
    "cp1251",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp874",
    "cp932",
    "gbk",
    "cp949",
    "cp950",
)
_CHAOS_TOLERANCE = 0.01


def detect_encoding(data: bytes) -> str:
    """Returns a codec name, or "" if `data` is binary or is UTF-8 with some corrupt bytes."""
    for encoding in ("utf_32_le", "utf_16_le", "utf_16_be"):
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    text = data.decode(errors="ignore")
    if (invalid_count := len(data) - len(text.encode())) == 0:
        return UTF_8
    if invalid_count < len(text.encode()) - len(text) or b"\0" in data:
        return ""
    from charset_normalizer import from_bytes

    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())
    matches = from_bytes(sample, cp_isolation=[*_LATIN_ALPHABETS, *_OTHER_CODE_PAGES])
    if not (best := matches.best()):
        return ""
    tied = (match for match in matches if match.chaos <= best.chaos + _CHAOS_TOLERANCE)
    if not any(_LATIN_ALPHABETS.keys() & match.could_be_from_charset for match in tied):
        return best.encoding
    return min(_LATIN_ALPHABETS, key=lambda encoding: _count_foreign_characters(sample, encoding))


def _count_foreign_characters(data: bytes, encoding: str) -> float:
    """Returns the cost of `encoding`: how many characters its best alphabet does not explain."""
    text = data.decode(encoding, "replace").replace("İ", "i").lower()
    characters = [c for c in text if not c.isascii() and c not in _PUNCTUATION]
    count = min(sum(c not in letters for c in characters) for letters in _LATIN_ALPHABETS[encoding])
    # Windows-1252 is the most common, and English text mixes names from all of its languages.
    return math.inf if "\ufffd" in text else count if encoding == "cp1252" else 3 * count + 1.5
