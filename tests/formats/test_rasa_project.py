from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import read_files, write_files

from c2c_jax import InputError, read, write
from c2c_jax.formats import deserialize_corpus, serialize_corpus
from c2c_jax.formats.rasa import RasaProject
from c2c_jax.storage.text_files import Source

pytestmark = pytest.mark.usefixtures("in_empty_directory")

GREETINGS = "nlu:\n- intent: greet\n  examples: |\n    - hi\n"
TRAINING_FILES = {
    "nlu.yml": GREETINGS,
    "stories.yml": 'version: "3.1"\nstories: ${UNSET}\n',
    "domain.yml": "intents: [greet]\nresponses: {}\n",
    "config.yml": "language: en\npipeline:\n- name: WhitespaceTokenizer\n",
}
PRIVATE_FILES = {
    "credentials.yml": "slack:\n  slack_token: SECRET\n",
    "endpoints.yml": "nlu:\n  url: localhost\n  token: SECRET\n",
    "endpoints.prod.yml": "nlu:\n#  url: localhost\ntracker_store:\n  password: SECRET\n",
    "config.local.yml": "config:\n  key: SECRET\n",
    "docker-compose.yml": "version: '3'\nservices: {db: SECRET}\n",
    "deploy/role.yaml": "rules: []\nstringData: SECRET\n",
    "deploy/service-account.json": '{"private_key": "SECRET"}',
    "README.md": "SECRET\n```\n## intent:greet\n- hi\n```\n",
    "notes.md": "Log in with SECRET\n- action_login\n",
    "passwords.txt": "SECRET",
    "latin.yml": "clé: SECRET".encode("latin-1"),
    "venv/site-packages/rasa/nlu.yml": GREETINGS.replace("hi", "SECRET"),
}
NEW = [parse_utterance("hello", "greet")]


def save_project(files):
    return write_files({f"bot/{name}": text for name, text in files.items()})


def test_project_keeps_its_layout_and_excludes_test_examples():
    files = {
        "data/nlu/greet.yml": GREETINGS,
        "data/nlu/leave.yml": GREETINGS.replace("greet", "leave"),
        "data/test_data.yml": GREETINGS.replace("hi", "held out"),
        "domain.yml": "intents: [greet]\n",
    }
    corpus = read(save_project(files | {"augmented.yml": GREETINGS, "tests/nlu.yml": GREETINGS}))
    assert len(corpus) == 2
    for index, originals in enumerate((corpus, deserialize_corpus(serialize_corpus(corpus)))):
        write(originals + NEW, f"out{index}")
        assert read_files(f"out{index}") == files | {
            "data/nlu/greet.yml": GREETINGS + "    - hello\n"
        }
    write(corpus + NEW, "one.yml")
    assert sorted(map(str, read("one.yml"))) == sorted(map(str, corpus + NEW))
    with pytest.raises(InputError, match="replace the input"):
        write(corpus + NEW, "bot/data")


@pytest.mark.parametrize("prefix", ["", "data/"])
def test_private_files_reach_neither_the_output_nor_the_stored_corpus(prefix):
    save_project({prefix + name: text for name, text in (TRAINING_FILES | PRIVATE_FILES).items()})
    Path(f"bot/{prefix}rules.yml").symlink_to("credentials.yml")
    Path(f"bot/{prefix}broken.yml").symlink_to("missing.yml")
    corpus = read("bot")
    write(corpus, "out")
    assert read_files("out") == {prefix + name: text for name, text in TRAINING_FILES.items()}
    assert "SECRET" not in serialize_corpus(corpus)


def test_private_files_that_were_stored_earlier_are_dropped():
    source = Source.from_texts(Path("bot"), True, TRAINING_FILES | PRIVATE_FILES)
    del source.files["venv/site-packages/rasa/nlu.yml"]
    assert list(RasaProject.parse(source).source.files) == list(TRAINING_FILES)


def test_markdown_project_is_extended_and_keeps_its_lookup_files():
    files = {
        "nlu.md": "## intent:greet\n- hi\n## lookup:city\ndata/lookups/cities.txt\n",
        "stories.md": "## happy path\n* greet\n  - utter_greet\n",
        "lookups/cities.txt": "Oslo\n",
    }
    write(read(save_project(files | PRIVATE_FILES)) + NEW, "out")
    assert read_files("out") == files | {"nlu.md": files["nlu.md"].replace("hi\n", "hi\n- hello\n")}


def test_markdown_beside_yaml_is_not_read():
    corpus = read(save_project({"nlu.md": "## intent:greet\n- hi\n", "nlu.yml": GREETINGS}))
    assert len(corpus) == len(corpus.document.skipped_rows) == 1
