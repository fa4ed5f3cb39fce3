"""Calls functions in the pool as if in turn. One small network gains little from more threads or a whole GPU."""

import io
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, nullcontext, redirect_stdout
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from scmm.errors import ScmmError, is_out_of_memory
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import ray_address
from scmm.pipeline.runtime.fork_server import ForkServer
from scmm.pipeline.runtime.pickling import pickled
from scmm.pipeline.runtime.places import places_on
from scmm.pipeline.runtime.pool import Message, Pool, Worker, is_worker, portable_error
from scmm.pipeline.runtime.resources import (
    as_on_a_gpus_worker,
    can_train_after_fork,
    choose_devices,
    free_gpu_memory,
    use_place,
)

Result = TypeVar("Result")
Calls = Mapping[str, Callable[[], Any]]  # by key
Messages = Generator[Message | None, None, None]  # what each call prints, and then its result or its error
_GPU_FAULT = re.compile(r"CUDA (driver )?error|CU(BLAS|DNN)_STATUS_")


class Setback(NamedTuple):
    """The result of a call that failed, but may do better alone or on another GPU."""

    error: Exception


class Site(Protocol):
    """Where calls run: this machine's pool, or a cluster."""

    @property
    def has_many_devices(self) -> bool: ...

    def run(self, calls: Calls, shared: bool) -> Messages:
        """`shared`: several may run on one device."""

    def run_alone(self, calls: Calls) -> Messages:
        """Each with a device to itself."""

    def release(self) -> None: ...


def side_by_side(calls: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """On this machine, in workers that end with it."""
    with Workers() as workers:
        yield from workers.run(calls)


class Workers:
    """Those on a GPU are kept from one `run` to the next, with their context and whatever they have loaded."""

    def __init__(self, modules: Sequence[str] = (), cluster: Site | None = None) -> None:
        """`modules` are imported once for all workers. With a `cluster`, the calls run there."""
        self.machine, self.cluster = _Machine(["torch", *modules]), cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self.machine.close()

    def warm_up(self) -> None:
        """So that the workers' libraries are imported while this process does something else."""
        if not self.cluster:
            self.machine.warm_up()

    def release(self) -> None:
        """Ends the workers, so that this process has the devices. The next `run` starts others."""
        self.machine.release()
        if self.cluster:
            self.cluster.release()

    def run(
        self, calls: Sequence[Callable[[], Result]], *, shared: bool = True, here: bool = False
    ) -> Generator[Result, None, None]:
        """Their results, what they print and the first failure all come in order.

        Unless they are `shared`, each has a device to itself. `here` keeps them on this machine.
        A call may be pickled, and may be begun again. It finds its device in SCMM_DEVICE.
        """
        site = self.machine if here or not self.cluster else self.cluster
        if not calls or is_worker() or (site is self.machine and not self.machine.is_worth_it(len(calls), shared)):
            yield from map(_in_this_process, calls)
            return
        keyed = {str(number): call for number, call in enumerate(calls)}
        printed, results = defaultdict[str, str](str), dict[str, Any]()
        with closing(_with_second_tries(site, keyed, shared)) as messages:
            for key in keyed:
                while key not in results:
                    print(printed.pop(key, ""), end="", flush=True)
                    if (message := next(messages)) and message.is_result:
                        results[message.key] = message.content
                    elif message:
                        printed[message.key] += message.content
                print(printed.pop(key, ""), end="", flush=True)
                if isinstance(result := results.pop(key), Exception):
                    if site.has_many_devices and len(results) < len(keyed) - 1 - int(key):
                        say(f"A job failed, and the others are finished first. {str(result).strip().splitlines()[-1]}")
                        _exhaust(messages)
                    raise result
                yield result
            _exhaust(messages)


def attempt(call: Callable[[], Any], hear: Callable[[str], None]) -> Any:
    """In a worker: the call's result, its error or a `Setback`. `hear` gets what it prints."""
    try:
        with redirect_stdout(_Relay(hear)):
            return call()
    except Exception as error:
        if is_out_of_memory(error):
            return Setback(
                ScmmError(
                    "Out of memory, even with a device to itself. Lower train.batch_size, or a fitted encoder's "
                    "batch_size, or end other programs there, and run again: finished work is kept."
                )
            )
        return Setback(portable_error(error)) if _GPU_FAULT.search(str(error)) else portable_error(error)


def _in_this_process(call: Callable[[], Result]) -> Result:
    with nullcontext() if choose_devices() == ["cpu"] else as_on_a_gpus_worker():
        return call()


def _with_second_tries(site: Site, calls: Calls, shared: bool) -> Messages:
    """A call that has a setback is tried alone, once the others have finished."""
    unfinished = dict(calls)
    with closing(site.run(calls, shared)) as messages:
        for message in messages:
            if message and isinstance(message.content, Setback):
                yield Message(message.key, "  Its device failed or was full, so it is tried again alone.\n", False)
                continue
            if message and message.is_result:
                del unfinished[message.key]
            yield message
    if unfinished:
        with closing(site.run_alone(unfinished)) as messages:
            for message in messages:
                is_setback = message and isinstance(message.content, Setback)
                yield Message(message.key, message.content.error) if message and is_setback else message


def _exhaust(messages: Messages) -> None:
    for _ in messages:
        pass


class _Machine:
    """The pool, as a `Site`."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules = modules
        self.server: ForkServer | None = None
        self.pool: Pool | None = None
        self.layout: object = None  # of that pool, before any place was given up

    @property
    def has_many_devices(self) -> bool:
        return len(choose_devices()) > 1

    def is_worth_it(self, count: int, shared: bool) -> bool:
        """Workers that are there already have their context and their data."""
        return bool(self.pool and self.pool.workers) or (count > 1 and len(places_on(choose_devices(), shared)) > 1)

    def warm_up(self) -> None:
        can_fork = choose_devices() == ["cpu"] and can_train_after_fork() and not ray_address()  # Ray has threads
        if not (self.server or can_fork or len(places_on(choose_devices())) < 2):
            self.server = ForkServer(self.modules)

    def run(self, calls: Calls, shared: bool) -> Messages:
        places = places_on(choose_devices(), shared)
        return self._run(calls, places, max(1, places.count("cpu") // len(calls)), gives_up=True)

    def run_alone(self, calls: Calls) -> Messages:
        """A GPU on which every worker has failed is passed over, if there is another."""
        assert self.pool
        devices, threads = list(dict.fromkeys(self.pool.places or choose_devices())), self.pool.threads
        self.release()
        try:
            yield from self._run(calls, devices, threads, gives_up=False)
        finally:
            self.release()

    def release(self) -> None:
        if self.pool:
            self.pool.stop()
        self.pool = None

    def close(self) -> None:
        self.release()
        if self.server:
            self.server.close()

    def _run(self, calls: Calls, places: list[str], threads: int, gives_up: bool) -> Messages:
        """Forked workers have the calls already, and are too cheap to be worth keeping."""
        self.warm_up()
        server, layout = self.server, (places, threads, gives_up)
        if not (server and self.pool and self.layout == layout):
            self.release()
            free_gpu_memory()
            work, self.layout = partial(_work, None if server else calls, threads, gives_up), layout
            self.pool = Pool(
                work, _a_job, places, threads, server=server, keeps_workers=bool(server), outlasts_losses=True
            )
        assert self.pool
        return self.pool.run({key: pickled(call) if server else None} for key, call in calls.items())


def _a_job(_: object) -> str:
    return "a job"


def _work(inherited: Calls | None, threads: int, gives_up: bool, worker: Worker) -> None:
    use_place(worker.place, threads)
    for job in worker.jobs():
        ((key, content),) = job.items()
        call = inherited[key] if inherited else partial(_unpickle_and_call, content)
        worker.finish(key, result := attempt(call, partial(worker.tell, key)))
        if isinstance(result, Setback):  # CUDA may not recover in this process
            return worker.give_up_place() if gives_up else None
        free_gpu_memory()
    return None


def _unpickle_and_call(content: bytes) -> Any:
    return pickle.loads(content)()


class _Relay(io.TextIOBase):
    def __init__(self, hear: Callable[[str], None]) -> None:
        self.hear = hear

    def write(self, text: str) -> int:
        self.hear(text)
        return len(text)
