import pytest
from file_helpers import write_files

from c2c_jax import read

pytestmark = pytest.mark.usefixtures("in_empty_directory")


@pytest.mark.parametrize(
    ("texts", "expected_slots"),
    [
        (["to [city : Oslo] [note: poor line]", "[note: cut off] hi"], ["city"]),
        (["to [Oslo](city) [note: poor line]", "[note: cut off] hi"], ["city"]),
        (["[note: poor line]", "[note: cut off] hi"], []),
        (["to [city : Oslo]", "to [city: Rome]"], ["city", "city"]),
        (["to [city: Oslo]", "on [day:Monday]"], ["city", "day"]),
    ],
)
def test_bracketed_note_is_text_and_unspaced_annotation_is_a_slot(texts, expected_slots):
    corpus = read(
        write_files({"a.csv": "text,intent\n" + "".join(f"{text},fly\n" for text in texts)})
    )
    assert [slot for u in corpus for slot, _ in u.chunks() if slot] == expected_slots
