"""Calls functions in the pool as if in turn. One small network gains little from more threads, and several do."""

import io
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from scmm.pipeline.runtime.pool import Pool, Worker, is_worker, portable_error
from scmm.pipeline.runtime.resources import can_train_after_fork, training_threads

Result = TypeVar("Result")


def side_by_side(calls: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """Their results, what they print and the first failure all come in order."""
    at_once = min(cores := training_threads(), len(calls))
    if at_once < 2 or is_worker() or not can_train_after_fork():
        yield from (call() for call in calls)
        return

    def work(worker: Worker) -> None:
        for (key,) in worker.jobs():
            sys.stdout = _Relay(worker, key)
            try:
                result: Any = calls[int(key)]()
            except Exception as error:
                result = portable_error(error)
            worker.finish(key, result)

    keys, printed, results = [str(number) for number in range(len(calls))], defaultdict[str, str](str), dict[str, Any]()
    with closing(Pool(work, str, at_once, cores // at_once).run({key: "a training"} for key in keys)) as messages:
        for key in keys:
            while key not in results:
                print(printed.pop(key, ""), end="", flush=True)
                if (message := next(messages)) and message.is_result:
                    results[message.key] = message.content
                elif message:
                    printed[message.key] += message.content
            print(printed.pop(key, ""), end="", flush=True)
            if isinstance(result := results.pop(key), Exception):
                raise result
            yield result


class _Relay(io.TextIOBase):
    def __init__(self, worker: Worker, key: str) -> None:
        self.worker, self.key = worker, key

    def write(self, text: str) -> int:
        self.worker.tell(self.key, text)
        return len(text)
