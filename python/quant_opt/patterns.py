"""Matches module names against a checkpoint's regular expressions, in bounded time."""

import functools
import math
import time
from collections.abc import Mapping

import regex

from .validation import CheckpointError

MAX_LENGTH = 1 << 16
MAX_EXPANDED_LENGTH = 1 << 20
MAX_SECONDS = 1.0


class Patterns:
    """Expressions by the keys that they come from, in the order in which they count.

    They match from the start of a name, or else `anywhere`. Errors begin with `source`.
    """

    def __init__(self, source: str, patterns: Mapping[str, str], *, anywhere: bool = False) -> None:
        self._source = source
        self._matchers = {}
        for key, text in patterns.items():
            try:
                compiled = _compile(text)
            except (regex.error, ValueError, RecursionError, OverflowError) as error:
                raise self._error(key, str(error)) from None
            self._matchers[key] = compiled.search if anywhere else compiled.match

    def first(self, name: str) -> str | None:
        """The key of the first pattern that matches."""
        deadline = time.process_time() + MAX_SECONDS
        for key, matches in self._matchers.items():
            try:
                if matches(name, timeout=max(deadline - time.process_time(), 0)):
                    return key
            except (TimeoutError, MemoryError):
                raise self._error(key, f"takes too long on {name}") from None
        return None

    def _error(self, key: str, cause: str) -> CheckpointError:
        return CheckpointError(f"{self._source}: {key[:200]}: bad pattern: {cause}")


@functools.lru_cache(maxsize=1 << 14)
def _compile(text: str) -> regex.Pattern[str]:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"expected at most {MAX_LENGTH} characters, got {len(text)}")
    # Compiling has no timeout, and writes out the n copies that `{n}` and `{n,m}` ask for.
    nested = math.prod(max(int(count), 1) for count in regex.findall(r"\)\{(\d+)", text))
    inner = max([1, *map(int, regex.findall(r"(?<!\))\{(\d+)", text))])
    if len(text) * nested * inner > MAX_EXPANDED_LENGTH:
        raise ValueError("its counts are too large")
    if regex.search(r"\(\?[\w-]*x[\w-]*[:)]", text):
        raise ValueError("expected no verbose flag")  # It would hide counts from the check above.
    return regex.compile(text)
