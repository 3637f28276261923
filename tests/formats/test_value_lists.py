import re

import pytest
from file_helpers import write_files

from c2c_jax import InputError, read
from c2c_jax.formats import read_values

pytestmark = pytest.mark.usefixtures("in_empty_directory")

NLU = """\
nlu:
- intent: go
  examples: |
    - [a]{"entity": "city", "role": "from"} [b]{"entity": "city", "role": "to"} [c](code)
"""
LOOKUPS = "nlu:\n- lookup: city\n  examples: |\n    - Bath, UK\n- lookup: code\n  examples: |\n"


@pytest.mark.parametrize(
    "files",
    [
        {"v.yml": "city:\n  - Bath, UK\ncode: [no, 1.50, no]\n"},
        {"v.yml": LOOKUPS + "    - no\n    - 1.50\n"},
        {"v.json": '{"city": ["Bath, UK"], "code": ["no", 1.50]}'},
        {"v.csv": 'city,"Bath, UK"\ncode,no\n\ncode, 1.50\n'},
        {"v.csv": "\ufeffLists;\r\nValue;Slot\r\nBath, UK;city\r\nno;code\r\n1.50;code\r\n;"},
        {"v.tsv": "slot\tvalue\ncode\tno\ncode\t1.50\ncity\tBath, UK"},
    ],
)
def test_every_file_type_gives_the_same_lists(files):
    bath = [("Bath", ",", "UK")]
    expected = {"city.from": bath, "city.to": bath, "code": [("no",), ("1.50",)]}
    assert read_values(write_files(files), read(write_files({"nlu.yml": NLU}))) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"v.csv": "code,x\nCdoe,y"},
            "v.csv:2: the corpus has no slot 'Cdoe'; the closest is 'code'",
        ),
        ({"v.csv": "city,Bath, UK"}, "v.csv:1: expected two cells"),
        ({"v.yml": "code: x"}, "v.yml:1: expected a list"),
        ({"v.json": '["x"]'}, 'v.json:1: expected {"slot": ["value"'),
        ({"v.yml": "code:\n  typ: city"}, "v.yml:2: slot 'code' has unknown key 'typ'"),
        ({"v.json": '{"code": {"type": 1}}'}, 'v.json:1: expected {"slot": ["value"'),
        (
            {"v.yml": r'code: {pattern: "\d"}'},
            "v.yml:1: not valid YAML: found unknown escape character while parsing a quoted "
            "scalar; put a pattern in single quotes",
        ),
        ({"v.xlsx": "x"}, "v.xlsx: values cannot be read from .xlsx"),
        ({"v.yml": ""}, "v.yml: no slot values"),
    ],
)
def test_a_bad_list_names_its_line_and_cause(files, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        read_values(write_files(files), read(write_files({"nlu.yml": NLU})))


@pytest.mark.parametrize(
    "files",
    [
        {"v.yml": "city: {type: none}\ncode:\n  pattern: '\\d{5}'\n  values: [x]\n"},
        {"v.json": r'{"city": {"type": "none"}, "code": {"pattern": "\\d{5}", "values": ["x"]}}'},
    ],
)
def test_overrides_apply_to_every_role_of_an_entity(files):
    assert read_values(write_files(files), read(write_files({"nlu.yml": NLU}))) == {
        "city.from": {"type": "none"},
        "city.to": {"type": "none"},
        "code": {"pattern": r"\d{5}", "values": [("x",)]},
    }
