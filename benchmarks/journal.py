"""Keeps a benchmark going when a kernel faults or hangs, or a compiler crashes.

Any of those costs the whole process. So the work runs in a child, which tells its parent what it
attempts and what it finds. When the child dies, a new one carries on without that attempt.
"""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Hashable
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

import torch

from timing import BrokenCaptureError, device_works

R = TypeVar("R")
T = TypeVar("T")

START = time.monotonic()


def log(message: str) -> None:
    sys.stderr.write(f"[{time.monotonic() - START:5.1f} s] {message}\n")
    sys.stderr.flush()


class Journal(Generic[R]):
    """Results and failures so far. The parent must not have used the GPU, since it forks."""

    def __init__(self) -> None:
        self.results: dict[Hashable, R] = {}
        self.failures: dict[str, str] = {}
        # The subjects that were under way when a child died.
        self.fatal: list[str] = []
        self.is_compiled = False
        self._lock = threading.Lock()

    def attempt(self, subject: str, action: Callable[[], T]) -> T | None:
        """The action's result, or None if it fails or ever has."""
        return self._attempt(subject, action, spare=False)

    def spare(self, subject: str, action: Callable[[], object]) -> None:
        """Attempts an action that only saves time later, and may run beside others."""
        self._attempt(subject, action, spare=True)

    def record(self, key: Hashable, result: R) -> None:
        self.results[key] = result
        self._send("result", key, result)

    def record_compiled(self) -> None:
        """Tells later children that the caches on disk are full."""
        log("compiled")
        self._send("compiled", None, None)

    def supervise(
        self, work: Callable[[], None], on_result: Callable[[], None], patience: float
    ) -> None:
        """Runs `work` in children until one finishes it. Each may be silent for `patience` s."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
        context = multiprocessing.get_context("fork")
        while True:
            reader, self._writer = context.Pipe(duplex=False)
            child = context.Process(target=self._work, args=(work,))
            child.start()
            self._writer.close()
            under_way: dict[str, bool] = {}
            try:
                cause = self._listen(reader, under_way, on_result, patience)
            finally:
                child.kill()
                child.join()
            if cause is None:
                return
            # If others were running beside it, the one necessary action gets another chance.
            suspects = [subject for subject, spare in under_way.items() if spare]
            if not under_way:
                self.failures["the rest"] = cause
                return
            if not suspects:
                suspects = list(under_way)
                self.failures.setdefault(suspects[0], cause)
            self.fatal += suspects
            log(f"{cause}; starting again without {', '.join(suspects)}")

    def _attempt(self, subject: str, action: Callable[[], T], spare: bool) -> T | None:
        if subject in self.failures or subject in self.fatal:
            return None
        self._send("begin", subject, spare)
        try:
            result = action()
            torch.cuda.synchronize()  # If it caused a fault, that must show here.
        except Exception as error:
            trace = "".join(traceback.format_exception(error, limit=-1, chain=False)[1:])
            log(f"skipping {subject}:\n{trace.rstrip()[:1000]}")
            if not spare:
                summary = str(error).partition("\n")[0][:200]
                self.failures[subject] = f"{type(error).__name__}: {summary}"
                self._send("failure", subject, self.failures[subject])
            if isinstance(error, BrokenCaptureError) or not device_works():
                os._exit(1)
            result = None
        self._send("end", subject, None)
        return result

    def _work(self, work: Callable[[], None]) -> None:
        faulthandler.enable(all_threads=False)
        work()
        self._send("finished", None, None)

    def _send(self, kind: str, key: Hashable, value: object) -> None:
        with self._lock:
            self._writer.send((kind, key, value))

    def _listen(
        self,
        reader: "Connection[Any, Any]",
        under_way: dict[str, bool],
        on_result: Callable[[], None],
        patience: float,
    ) -> str | None:
        """Returns why the child did not finish, if it did not."""
        while reader.poll(patience):
            try:
                kind, key, value = reader.recv()
            except EOFError:
                return "the process died"
            match kind:
                case "begin":
                    under_way[key] = value
                case "end":
                    del under_way[key]
                case "failure":
                    self.failures[key] = value
                case "result":
                    self.results[key] = value
                    on_result()
                case "compiled":
                    self.is_compiled = True
                case "finished":
                    return None
        return f"nothing happened for {patience:g} s"
