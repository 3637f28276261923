import threading
import traceback

import pytest
from chat_server import ChatServer, imitate_sample, make_completion
from corpus_helpers import parse_utterance
from timeouts import HANG_TIMEOUT_SECONDS

from c2c_jax import InputError
from c2c_jax.augmentation.llm.candidates import Reason
from c2c_jax.augmentation.llm.client import ChatClient
from c2c_jax.augmentation.llm.endpoint import request_candidates
from c2c_jax.config import LlmConfig

CORPUS = [
    parse_utterance("fly to [paris](city)", "book_flight"),
    parse_utterance("play some [jazz](genre)", "play_music"),
]
KEY = "sk-test-0123456789"
RETRY_AT_ONCE = {"retry-after-ms": "1"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("C2C_LLM_API_KEY", KEY)
    with ChatServer() as server:
        yield server


@pytest.fixture
def run_requests(server, tmp_path):
    def run(cache_directory=tmp_path, count=20, intents=None, **settings):
        config = LlmConfig(**{"url": server.url, "model": "stand-in", "retries": 0, **settings})
        return request_candidates(CORPUS, config, cache_directory, count=count, intents=intents)

    return run


def test_values_come_first_and_later_requests_show_what_was_written(server, run_requests):
    result = run_requests(count=180)
    prompts = [request.prompt for request in server.requests]
    assert ["new values, separated" in prompt for prompt in prompts] == [True] * 2 + [False] * 18
    assert "already written" not in prompts[2]
    assert "already written" in prompts[-1]
    assert "\n- um" in prompts[-1]
    assert result.values == {"city": [("novela",)], "genre": [("novela",)]}
    assert len(result.utterances) == 18
    assert {r.reason for r in result.rejected} == {Reason.UNKNOWN_SLOT, Reason.NOT_AN_ITEM}
    assert "Sent 20 requests (200 prompt tokens, 60 completion tokens)" in str(result)


def test_requests_run_concurrently(server, run_requests):
    barrier = threading.Barrier(2, timeout=HANG_TIMEOUT_SECONDS)
    server.respond = lambda request: (barrier.wait(), imitate_sample(request))[1]
    assert run_requests(concurrency=2).usage.request_count == 4


@pytest.mark.parametrize("is_in_bucket", [False, True])
def test_resume_and_rerun_send_nothing_twice(server, run_requests, tmp_path, bucket, is_in_bucket):
    directory = f"{bucket}/llm" if is_in_bucket else tmp_path
    server.respond = lambda request: imitate_sample(request) if len(server.requests) != 20 else None
    with pytest.raises(InputError, match="connection failed"):
        run_requests(directory, count=180, concurrency=1)
    resumed = run_requests(directory, count=180, concurrency=5)
    assert (resumed.usage.request_count, resumed.usage.cached_count) == (1, 19)
    rerun = run_requests(directory, count=180)
    assert len(server.requests) == 21
    assert (rerun.utterances, rerun.values) == (resumed.utterances, resumed.values)
    assert rerun.usage.prompt_tokens == 0


def test_corrupted_cache_entry_is_requested_again(run_requests, tmp_path):
    expected = run_requests().utterances
    next(tmp_path.iterdir()).write_text('{"text": 1')
    result = run_requests()
    assert (result.utterances, result.usage.request_count) == (expected, 1)


@pytest.mark.parametrize("max_requests", [1, 3, 7])
def test_cap_limits_requests_but_every_slot_gets_values(server, run_requests, max_requests):
    result = run_requests(count=500, max_requests=max_requests)
    assert len(server.requests) == max_requests
    assert result.values.keys() == {"city", "genre"}
    assert "beyond config.llm.max_requests" in str(result)


def test_other_intents_are_neither_sent_nor_accepted(server, run_requests):
    text = "- go to [city: oslo]\nintent: play_music\n- put on [genre: pop]"
    server.respond = lambda _: make_completion(text)
    result = run_requests(intents=["book_flight"])
    assert result.utterances == [parse_utterance("go to [oslo](city)", "book_flight")]
    assert not any("jazz" in request.prompt for request in server.requests)


def test_last_line_of_a_truncated_reply_is_rejected(server, run_requests):
    server.respond = lambda _: make_completion("- go to [city: oslo]\n- [city: rome] or", "length")
    result = run_requests(intents=["book_flight"])
    assert result.utterances == [parse_utterance("go to [oslo](city)", "book_flight")]


def test_overload_is_retried(server, run_requests):
    failures = [(status, "busy", RETRY_AT_ONCE) for status in (429, 502, 503)]
    server.respond = lambda request: failures.pop() if failures else imitate_sample(request)
    assert run_requests(retries=3, concurrency=1).usage.request_count == 4
    assert len(server.requests) == 7


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((401, {"error": {"message": f"bad key {KEY}"}}, {}), "refused the key"),
        ((404, {"error": {"message": "no such model"}}, {}), "no such model.*config.llm.model"),
        ((503, f"overloaded by {KEY}", {}), r"HTTP 503: 'overloaded by \*\*\*'"),
        ((307, "", {"Location": "/elsewhere"}), "redirects are not followed"),
        ((200, "<html>", {}), "not a chat completion"),
        ((200, {"choices": []}, {}), "not a chat completion"),
        (make_completion(["text"]), "not a chat completion"),
        (None, "connection failed"),
    ],
)
def test_failure_stops_at_once_with_its_cause(server, run_requests, response, message):
    server.respond = lambda _: response
    with pytest.raises(InputError, match=message) as raised:
        run_requests(concurrency=1)
    assert KEY not in "".join(traceback.format_exception(raised.value))
    assert len(server.requests) == 1


def test_slow_server_times_out(server, run_requests):
    client_finished = threading.Event()

    def block_request(_):
        client_finished.wait(HANG_TIMEOUT_SECONDS)

    server.respond = block_request
    try:
        with pytest.raises(InputError, match=r"timeout_seconds=0\.05"):
            run_requests(timeout_seconds=0.05)
    finally:
        client_finished.set()


@pytest.mark.parametrize("text", [None, "I cannot help with that.", "Sorry, no.\nAsk me another."])
def test_unusable_model_is_an_error_and_is_not_cached(server, run_requests, tmp_path, text):
    server.respond = lambda _: make_completion(text)
    with pytest.raises(InputError, match="returned no usable utterance or value"):
        run_requests(count=1000)
    assert len(server.requests) == 18
    assert not list(tmp_path.iterdir())


def test_echoed_key_reaches_neither_the_result_nor_the_cache(server, run_requests, tmp_path):
    server.respond = lambda request: make_completion(
        f"- go to [city: oslo]\n- say {request.headers['authorization']}\n"
    )
    result = run_requests()
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in repr(result) + "".join(path.read_text() for path in tmp_path.iterdir())


def test_openai_variables_and_proxies_do_not_apply_locally(server, run_requests, monkeypatch):
    monkeypatch.delenv("C2C_LLM_API_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    with ChatServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        run_requests()
    assert not proxy.requests
    assert KEY not in repr(server.requests)
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (None, "must be a base URL"),
        ("localhost:8080", "must be a base URL"),
        (f"http://user:{KEY}@127.0.0.1/v1", "no credentials"),
        (f"http://127.0.0.1/v1?key={KEY}", "no credentials"),
        ("http://chat.invalid/v1", "unencrypted"),
    ],
)
def test_unsafe_url_is_refused_before_any_request(monkeypatch, url, message):
    monkeypatch.setenv("C2C_LLM_API_KEY", KEY)
    with pytest.raises(InputError, match=message) as raised:
        ChatClient(LlmConfig(url=url, model="stand-in"), None)
    assert KEY not in str(raised.value)
