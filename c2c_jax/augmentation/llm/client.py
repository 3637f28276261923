"""Concurrent, cached requests to an OpenAI-compatible server."""

import hashlib
import ipaddress
import json
import os
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

import openai

from c2c_jax.augmentation.llm.candidates import TokenUsage
from c2c_jax.config import LlmConfig
from c2c_jax.errors import InputError
from c2c_jax.storage import files

KEY_VARIABLE = "C2C_LLM_API_KEY"

_OPENAI_ORIGIN = "https://api.openai.com"
_ALLOWED_HEADER_PREFIXES = ("accept", "content-", "host", "user-agent", "x-stainless-")
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal")
# A shorter key is a placeholder such as `EMPTY`, and may be an ordinary word.
_MIN_SECRET_LENGTH = 8
_MAX_REPLY_LINES = 1_000


class Reply(NamedTuple):
    text: str
    is_truncated: bool


class ChatClient:
    """Sends the key only to `config.url`, and removes it from whatever comes back."""

    def __init__(self, config: LlmConfig, cache_directory: Path | None):
        url = _parse_url(config.url)
        if not config.model:
            raise InputError("config.llm.url needs config.llm.model, the model's name")
        self.usage = TokenUsage()
        self.origin = f"{url.scheme}://{url.netloc}"  # A path may hold a token.
        self._config, self._cache_directory = config, cache_directory
        self._cache_files: list[Path] = []
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if self.origin == _OPENAI_ORIGIN and not self._key:
            self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        is_local = _is_local(url.hostname or "")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the key in {KEY_VARIABLE} must be printable ASCII")
        if self._key and url.scheme == "http" and not is_local:
            raise InputError(f"{KEY_VARIABLE} would travel unencrypted; use an https:// URL")
        if cache_directory:
            files.check_writable(cache_directory / "reply.json")
        self._client = openai.OpenAI(
            api_key="unused",
            base_url=url.geturl(),
            timeout=config.timeout_seconds,
            max_retries=config.retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=not is_local,  # A proxy would take local requests off the network.
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def close(self) -> None:
        self._client.close()

    def request_replies(
        self, requests: Sequence[tuple[str, int]], on_reply: Callable[[], object]
    ) -> list[Reply]:
        """Returns a reply for each prompt and seed, in order.

        After a failure no further request starts, and those in flight finish and are cached.
        """
        errors: list[InputError] = []

        def fetch_unless_failed(request: tuple[str, int]) -> tuple[Reply, Any] | None:
            try:
                return None if errors else self._fetch_reply(*request)
            except InputError as error:
                errors.append(error)
                return None

        replies = []
        # Its threads are daemons, so Ctrl-C does not wait for a slow server.
        with ThreadPool(self._config.concurrency) as pool:
            for reply, usage in filter(None, pool.imap(fetch_unless_failed, requests)):
                replies.append(reply)
                self._count_usage(usage)
                on_reply()
        if errors:
            raise errors[0]
        return replies

    def discard_replies(self) -> None:
        """Removes this client's replies from the cache, so that the next run asks again."""
        for path in self._cache_files:
            files.remove_path(path)

    def _fetch_reply(self, prompt: str, seed: int) -> tuple[Reply, Any]:
        """Also returns the server's `usage` object, or None for a cached reply."""
        config = self._config
        options = {"max_completion_tokens": config.max_tokens, "temperature": config.temperature}
        body: dict[str, Any] = {
            "model": config.model,
            "messages": [{"role": "user", "content": prompt}],
        }
        body |= {
            name: value for name, value in {"seed": seed, **options}.items() if value is not None
        }
        if self._cache_directory is None:
            return self._send_request(body)
        path = (
            self._cache_directory / f"{hashlib.sha256(json.dumps(body).encode()).hexdigest()}.json"
        )
        self._cache_files.append(path)
        if cached := _load_reply(path):
            return cached, None
        reply, usage = self._send_request(body)
        files.write_atomically(path, json.dumps(reply._asdict()) + "\n")
        return reply, usage

    def _send_request(self, body: dict[str, Any]) -> tuple[Reply, Any]:
        try:
            response = self._client.chat.completions.with_raw_response.create(**body)
        except openai.APIError as error:
            raise InputError(self._describe_error(error), self.origin) from None
        try:
            completion = response.http_response.json()
            choice = completion["choices"][0]
            text = choice["message"].get("content") or ""
            lines = [line for line in text.split("\n") if self._redact_key(line) == line]
            reply = Reply(
                "\n".join(lines[:_MAX_REPLY_LINES]), choice.get("finish_reason") == "length"
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = "the response is not a chat completion; config.llm.url usually ends in /v1"
            raise InputError(cause, self.origin) from None
        return reply, completion.get("usage") or {}

    def _count_usage(self, usage: Any) -> None:
        self.usage.cached_count += usage is None
        self.usage.request_count += usage is not None
        for name in ("prompt_tokens", "completion_tokens"):
            if isinstance(usage, dict) and isinstance(count := usage.get(name), int):
                setattr(self.usage, name, getattr(self.usage, name) + count)

    def _set_headers(self, request: Any) -> None:
        """The library adds headers from `OPENAI_*` variables, which are not for other servers."""
        if self.origin != _OPENAI_ORIGIN:
            for name in list(request.headers):
                if not name.startswith(_ALLOWED_HEADER_PREFIXES):
                    del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _redact_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) >= _MIN_SECRET_LENGTH else text

    def _describe_error(self, error: openai.APIError) -> str:
        attempts = f"after {self._config.retries + 1} attempts"
        if isinstance(error, openai.APITimeoutError):
            seconds = self._config.timeout_seconds
            return f"no reply within config.llm.timeout_seconds={seconds:g} {attempts}"
        if not isinstance(error, openai.APIStatusError):
            return f"connection failed {attempts}; check config.llm.url and that the server runs"
        status = f"HTTP {error.status_code}"
        if error.status_code in (401, 403):  # The body may quote part of the key.
            cause = "refused the key" if self._key else "needs a key"
            return f"{status}: the server {cause}; set {KEY_VARIABLE}"
        if error.status_code < 400:
            return f"{status}: redirects are not followed; set config.llm.url to the final URL"
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        hint = "; check config.llm.url and config.llm.model" if error.status_code == 404 else ""
        return f"{status}: {self._redact_key(str(body))[:300]!r}{hint}"


def _parse_url(text: str | None) -> SplitResult:
    """No message quotes the URL, which may hold credentials."""
    try:
        url = urlsplit((text or "").strip().rstrip("/").removesuffix("/chat/completions"))
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.geturl().isprintable():
        raise InputError("config.llm.url must be a base URL such as http://localhost:8080/v1")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(f"config.llm.url must have no credentials or query; set {KEY_VARIABLE}")
    return url


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_SUFFIXES)


def _load_reply(path: Path) -> Reply | None:
    """A corrupted entry is a cache miss."""
    with files.translate_errors(path):
        try:
            reply = Reply(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
    return reply if isinstance(reply.text, str) else None
