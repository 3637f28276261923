import re
import shutil
from pathlib import Path

import pytest
from chat_server import ChatServer

import c2c_jax
from c2c_jax.cli import main

CORPUS = c2c_jax.read("demo:train")
# These tests need no template generator, so none is trained.
AUGMENT = (
    "augment nlu.yml -o out.yml --workdir w --config tiny --config.generate.generated_weight=0"
)


@pytest.fixture(autouse=True)
def input_file(in_empty_directory):
    c2c_jax.write(CORPUS, "nlu.yml")


def run_c2c(command):
    return main(command.split())


def read_new_utterances():
    return set(c2c_jax.read("out.yml")) - set(c2c_jax.read("nlu.yml"))


def test_prompt_goes_to_standard_output_and_names_omitted_intents(capsys):
    lines = (f"- intent: i{index}\n  examples: |\n    - hello {index}\n" for index in range(71))
    Path("many.yml").write_text("nlu:\n" + "".join(lines))
    assert run_c2c("prompt many.yml") == 0
    stdout, stderr = capsys.readouterr()
    assert stdout == c2c_jax.build_prompt(c2c_jax.read("many.yml"))
    omitted = stderr.split("--intents ")[1].split()[0]
    assert f"intent: {omitted}\n" not in stdout
    assert "--candidates reply.txt" in stderr


def test_pasted_reply_is_used_and_multiplied(capsys):
    Path("reply.txt").write_text(
        "values for city: Narvik\nintent: get_weather\n"
        "1. How grim are the skies over [city: Tromso]?\n2. Rain on [planet: Mars]?\n"
    )
    assert run_c2c(f"{AUGMENT} --candidates reply.txt --intents get_weather --count 200") == 0
    texts = [utterance.text for utterance in read_new_utterances()]
    assert "how grim are the skies over tromso" in texts
    assert sum(text.startswith("how grim") for text in texts) > 1
    assert any("narvik" in text for text in texts)
    assert "line 4: 'Rain on [planet: Mars]?'" in capsys.readouterr().err


def test_endpoint_is_contacted_only_when_given_and_is_not_stored(capsys, monkeypatch):
    monkeypatch.setenv("C2C_LLM_API_KEY", "sk-test-0123456789")
    with ChatServer() as server:
        command = f"{AUGMENT} --count 60 --config.llm.url={server.url} --config.llm.model=m"
        assert run_c2c(command) == 0
        request_count = len(server.requests)
        assert f"Sent {request_count} requests" in capsys.readouterr().err
        assert any(u.tokens[0].startswith("um") for u in read_new_utterances())
        assert run_c2c(command) == 0
        assert run_c2c("generate --workdir w -o other.yml --seed 1 --count 5") == 0
        assert len(server.requests) == request_count
    stored = b"".join(path.read_bytes() for path in Path("w").rglob("*") if path.is_file())
    assert b"sk-test" not in stored
    assert server.url.encode() not in stored
    assert run_c2c(f"{AUGMENT} --config.llm.model=m") == 2


def test_evaluate_trains_on_the_endpoints_replies_and_sends_no_held_out_text():
    dev, test = c2c_jax.read("demo:test")[:50], c2c_jax.read("demo:test")[50:]
    changes = {"generate.generated_weight": 0, "tagger.updates": 2, "evaluate.seeds": 1}
    with ChatServer() as server:
        config = c2c_jax.load_config("tiny", changes | {"llm.url": server.url, "llm.model": "m"})
        result = c2c_jax.evaluate(CORPUS, config, dev=dev, test=test, count=60)
    assert any(utterance.tokens[0].startswith("um") for utterance in result.arms["c2c"].new)
    # Without its markup, each quoted line is an utterance's text.
    lines = {
        re.sub(r"\[\w+: |\]", "", line.removeprefix("- "))
        for request in server.requests
        for line in request.prompt.splitlines()
    }
    assert len(lines & {utterance.text for utterance in CORPUS}) > 20
    assert lines.isdisjoint(utterance.text for utterance in (*dev, *test))


def test_review_survives_reruns_and_a_merge(capsys, caplog):
    assert run_c2c(f"{AUGMENT} --count 30") == 0
    deleted, edited, *_ = sorted(map(str, read_new_utterances()))
    text = Path("out.yml").read_text().replace(f"    - {deleted}\n", "")
    text = text.replace(f"- {edited}\n", f"- {edited} please\n    - qqq zzz\n")
    Path("out.yml").write_text(text)
    assert run_c2c(f"{AUGMENT} --count 30") == 0
    assert Path("out.yml").read_text() == text
    assert "Kept your review: 1 added, 1 edited, 2 rejected." in capsys.readouterr().err

    shutil.move("out.yml", "nlu.yml")
    for command in (AUGMENT, "generate --workdir w -o out.yml"):
        assert run_c2c(f"{command} --count 30") == 0
        written = list(map(str, c2c_jax.read("out.yml")))
        assert len(set(written)) == len(written) > len(CORPUS) + 30
        assert {f"{edited} please", "qqq zzz"} <= set(written)
        assert not {deleted, edited} & set(written)
    assert "Keeping 1 new original" in caplog.text
