"""Segments in, vetted translations out. One process asks for a whole job, so one limit on concurrency holds."""

import logging
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

from qe_ray.config.service import Service
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError, RunError
from qe_ray.services.cache import ReplyCache
from qe_ray.services.client import ChatClient, NoReply
from qe_ray.services.prompt import PROBE, Prompt, prompt_for
from qe_ray.services.replies import Answer, Reply, vetted
from qe_ray.services.usage import Usage
from qe_ray.text.glossary import Glossary

# Prompts in a row that get no reply even after their retries, before the service itself is tested.
_MOST_FAILURES = 4
log = logging.getLogger(__name__)


class ServiceTranslator:
    """Use it in a `with` block, which reports the usage when it ends. Making one sends nothing."""

    def __init__(self, service: Service, glossary: Glossary | None = None) -> None:
        self.service, self.usage, self._glossary = service, Usage(), glossary
        self._client, self._cache = ChatClient(service, self.usage), ReplyCache()
        self._has_replies, self._failures_in_a_row = False, 0
        self._last_failure: NoReply | None = None
        self._stopped_by: Exception | None = None

    def __enter__(self) -> "ServiceTranslator":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._client.close()
        self._cache.close()
        usage = self.usage
        if usage.requests or not raised:
            log.info(f"Service: {usage}")
        if self._last_failure and not raised:
            log.warning(f"Some rows got no reply, and are asked again next time. {self._last_failure}")
        if 2 * usage.rejected.total() > usage.asked and not raised:
            log.warning(f"Most answers were rejected; is {self.service.model} fit to translate these languages?")

    def _test_service(self) -> None:
        """Some texts fail every time, such as those past the server's context. They must not stop the job."""
        self._failures_in_a_row = 0
        try:
            self._client.ask(PROBE)
            self._has_replies = True
        except (InputError, RunError) as error:
            self._stopped_by = self._stopped_by or error

    def _fetch(self, prompt: Prompt) -> tuple[Prompt, Reply | None]:
        """Runs in a thread. Once the job must stop, the prompts that are still queued send nothing."""
        if self._stopped_by:
            return prompt, None
        try:
            reply = self._client.ask(prompt)
            self._cache.put(prompt.digest(self.service.model), reply)
        except NoReply as failure:
            self._last_failure, self._failures_in_a_row = failure, self._failures_in_a_row + 1
            if self._failures_in_a_row >= _MOST_FAILURES and not self._stopped_by:
                self._test_service()
            return prompt, None
        except (InputError, RunError) as error:
            self._stopped_by = self._stopped_by or error
            return prompt, None
        self._has_replies, self._failures_in_a_row = True, 0
        return prompt, reply

    def _replies(
        self, prompts: Sequence[Prompt], progress: Callable[[int, int], None] | None
    ) -> dict[Prompt, Reply | None]:
        replies = {prompt: self._cache.get(prompt.digest(self.service.model)) for prompt in prompts}
        missing = [prompt for prompt, reply in replies.items() if not reply]
        self.usage.cached += len(replies) - len(missing)
        if not missing:
            return replies
        # Unlike an executor's, these threads do not keep the process alive after Ctrl-C.
        with ThreadPool(min(self.service.concurrency, len(missing))) as threads:
            for done, (prompt, reply) in enumerate(threads.imap_unordered(self._fetch, missing), 1):
                replies[prompt] = reply
                if progress and not self._stopped_by:
                    progress(done, len(missing))
        if not (self._has_replies or self._stopped_by):
            self._test_service()
        if self._stopped_by:
            raise self._stopped_by
        return replies

    def translate(
        self, segments: Sequence[Segment], progress: Callable[[int, int], None] | None = None
    ) -> list[Answer]:
        """An answer for each. A segment with an error or without a source is not asked about, and gets no text."""
        prompts = [prompt_for(s, self._glossary) if s.src_tokens and not s.error else None for s in segments]
        replies, answers = self._replies(list(dict.fromkeys(filter(None, prompts))), progress), []
        for segment, prompt in zip(segments, prompts, strict=True):
            if prompt is None:
                answers.append(Answer())
            elif reply := replies[prompt]:
                answers.append(vetted(reply, prompt, segment, self._glossary))
            else:
                answers.append(Answer(rejected="no reply"))
        self.usage.asked += sum(prompt is not None for prompt in prompts)
        self.usage.rejected.update(answer.rejected for answer in answers if answer.rejected)
        return answers
