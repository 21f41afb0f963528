"""Live calls: one POST to the chat completions route for each."""

import math
import resource
from contextlib import suppress
from datetime import timedelta

from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import ConnectError, PyreqwestError, RequestTimeoutError
from pyreqwest.http import Url
from pyreqwest.response import Response

from judgelib.engine.calls import Call, Reply
from judgelib.engine.chat import ChatFormat
from judgelib.engine.limits.limiter import RateLimits
from judgelib.engine.work import ChatJob
from judgelib.judge.failures import RESET, UNREACHABLE, Failure, Remedy, classify
from judgelib.judge.reply import Outcome, Verdict, decode_completion
from judgelib.judge.request import with_cap

_MAX_REPLY_BYTES = 8 << 20  # the longest that a model writes is about 1 MB
_LIMITS_SECONDS = 0.02
_TIMED_OUT = Failure(
    Remedy.RETRY, Outcome.TIMEOUT, "no whole reply within endpoint.timeout", may_be_billed=True
)
_ENDLESS = Failure(
    Remedy.RETRY,
    Outcome.SERVER_ERROR,
    f"a reply of over {_MAX_REPLY_BYTES >> 20} MB",
    may_be_billed=True,
)
_UNTRUSTED = Failure(
    Remedy.STOP,
    Outcome.CONNECTION_ERROR,
    "a certificate that is not trusted. Point SSL_CERT_FILE at the certificate of its authority.",
)


class ChatGrader(ChatFormat):
    """The grader that asks a chat endpoint."""

    def __init__(self, job: ChatJob, neighbours: int = 0) -> None:
        """`neighbours` are the other graders in this process, which need open files too."""
        super().__init__(job)
        self._connection = connection = job.connection
        self._url = Url(f"{connection.base_url}/chat/completions")
        self._client = (
            ClientBuilder()
            .default_headers(connection.headers)
            .user_agent("judgelib")
            .timeout(timedelta(seconds=connection.timeout))
            .connect_timeout(timedelta(seconds=10))
            .follow_redirects(False)  # traces go only where the config says
            .build()
        )
        self._limits_due = 0.0
        self._ollama_context: int | None = None
        self.limits = RateLimits(max_concurrency=_allow_open_files() * 3 // 4 // (1 + neighbours))

    async def close(self) -> None:
        await self._client.close()

    async def grade(self, call: Call) -> Reply | Failure:
        body = with_cap(call.body, call.cap_field, call.cap) if call.cap else call.body
        stream = self._client.post(self._url).body_bytes(body).build_streamed()
        try:
            # A reply that is read to its end needs no closing, which would cost 3% of a call.
            response = await stream.__aenter__()
            received = await response.body_reader.read(_MAX_REPLY_BYTES)
        except RequestTimeoutError:
            return _TIMED_OUT
        except ConnectError as error:
            causes = str(error.details).lower()
            if "certificate" in causes:
                return _UNTRUSTED
            return UNREACHABLE if "(connect)" in causes else RESET
        except PyreqwestError:
            return RESET
        body = b"" if received is None else received.to_bytes()
        if len(body) >= _MAX_REPLY_BYTES:
            await stream.__aexit__(None, None, None)
            return _ENDLESS
        status = response.status
        if status != 200 or call.sent_at > self._limits_due:  # reading headers takes microseconds
            self._note_limits(response, call)
        if status != 200 or not (completion := decode_completion(body)):
            return classify(status, body, response.headers, self.builders[call.target].settings)
        used = (completion.usage and completion.usage.prompt_tokens) or 0
        if self._connection.provider.cuts_prompts or completion.system_fingerprint == "fp_ollama":
            was_cut = await self._ollama_cut(completion.model, used, call.prompt_tokens)
        else:
            was_cut = used < call.prompt_tokens / 2 and _is_round(used)
        reply = self.read(call, completion, body, lambda: response.headers)
        if was_cut and reply.verdict:  # the server dropped part of the prompt without a word
            reply.verdict = Verdict(Outcome.TOO_LONG, None, None, None, *reply.verdict[4:])
        return reply

    def _note_limits(self, response: Response, call: Call) -> None:
        header, self._limits_due = response.get_header, call.sent_at + _LIMITS_SECONDS
        requests, tokens = header("x-ratelimit-limit-requests"), header("x-ratelimit-limit-tokens")
        if requests or tokens:
            tpm = min(_limit(tokens), _limit(header("x-ratelimit-limit-project-tokens")))
            # A limit under the very call that it has just let through is not one.
            tpm = self.limits.tpm if response.status == 200 and tpm < call.charge else tpm
            self.limits = self.limits._replace(rpm=_limit(requests), tpm=tpm)

    async def _ollama_cut(self, model: str | None, used: int, estimate: float) -> bool:
        if self._ollama_context is None:
            self._ollama_context = await self._ask_ollama_context(model)
        context = self._ollama_context
        return (used >= context - 1 if context else _is_round(used)) or 256 <= used < estimate / 3

    async def _ask_ollama_context(self, model: str | None) -> int:
        """The loaded model's context length, or 0 where a gateway hides that route."""
        url = f"{self._connection.base_url.removesuffix('/v1')}/api/ps"
        with suppress(PyreqwestError, LookupError, TypeError, ValueError):
            loaded = await (await self._client.get(url).build().send()).json()
            for entry in loaded["models"]:
                if entry["name"] in (model, f"{model}:latest"):
                    return int(entry["context_length"])
        return 0


def _is_round(tokens: int) -> bool:
    return tokens >= 256 and tokens.bit_count() == 1


def _limit(header: str | None) -> float:
    """Azure may send -1."""
    return (int(header) if header and header.isdecimal() else 0) or math.inf


def _allow_open_files() -> int:
    """Each call in flight holds a socket, and the usual soft limit is 1,024 or less."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
    return soft if soft > 0 else wanted
