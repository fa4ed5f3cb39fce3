"""What a manifest gives an extractor to read: each row's cache key, and the jobs that compute missing keys."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.contract import TokenCount
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Excerpt
from scmm.pipeline.artifacts.manifest import SPLITS, Clip, Manifest, Problem, Utterance
from scmm.pipeline.extraction.faces import with_cached_tracks
from scmm.pipeline.extraction.jobs import ClipInput, ClipJob, Outcomes, TextJob
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.storage.cache import JSON, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, file_digests, file_stamp

Keys = list[list[str | None]]  # by column, then by row; None where a row has no such input
UNKNOWN_TOKENS = "text tokens"  # a kind of problem of its own, since the row keeps its vector
_TEXTS_AT_ONCE = 1_000  # whose tokens are counted
_MULTILINGUAL = {"sbert": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}


class Texts:
    """The rows' text is the first column, and each of `text.columns` is a further one."""

    def __init__(
        self, spec: ExtractorSpec, manifest: Manifest, live: bool = False, earlier: Sequence[Turn] = ()
    ) -> None:
        """It refuses texts that the tokenizer mostly does not know, but for a live one. That follows `earlier`."""
        rows = manifest.utterances
        columns = {"": list(map(spec.turn, rows))}
        for name in spec.section.columns:
            columns[name] = [Turn("", row.extra.get(name, "") if row.text else "") for row in rows]
        self.turns = columns[""]  # each row's text, as the extractor reads it
        self._counts = token_counts(spec, {turn for turns in columns.values() for turn in turns if turn.text}, live)
        self.unknown: dict[str, list[Problem]] = defaultdict(list)  # by id
        for name, turns in columns.items() if self._counts else ():
            what = f'the column "{name}"' if name else "the text"
            self._list_unknown(rows, turns, what)
            if not live:
                _refuse_mostly_unknown(spec, [(turn.text, self._counts[turn]) for turn in turns if turn.text], what)

        self.keys: Keys = [
            [self._key(turn.text, [turn]) if turn.text else None for turn in turns] for turns in columns.values()
        ]
        self._jobs: dict[str, TextJob] = {
            key: {key: Turn("", turn.text)}
            for keys, turns in zip(self.keys, columns.values(), strict=True)
            for key, turn in zip(keys, turns, strict=True)
            if key
        }
        for split in SPLITS if spec.reads_dialogues else ():
            for dialogue in manifest.dialogues(0, split):
                spoken = {row: self.turns[row] for row in dialogue if rows[row].text}
                keys = self._keys_in_dialogue(spec, list(spoken.values()))
                job = {str(place): turn for place, turn in enumerate(earlier)} | dict(
                    zip(keys, spoken.values(), strict=True)
                )
                for row, key in zip(spoken, keys, strict=True):
                    self.keys[0][row], self._jobs[key] = key, job

    def any_in_parts(self, turns: Iterable[Turn]) -> bool:
        return bool(self._counts) and not all(self._counts[turn].fits for turn in turns)

    def run(self, missing: list[str], run: Callable[[list[TextJob]], Outcomes]) -> Results[Any]:
        """The longest first, since a batch is padded to its longest."""
        jobs = {id(job): job for job in map(self._jobs.__getitem__, missing)}.values()
        return _values(run(sorted(jobs, key=lambda job: (-len(job), -sum(len(turn.text) for turn in job.values())))))

    def _keys_in_dialogue(self, spec: ExtractorSpec, turns: list[Turn]) -> list[str]:
        """Each covers all that the turn may see: the whole dialogue, or the turns so far."""
        kind: Any = spec.kind
        if not kind.reads_ahead:
            return list(accumulate(turns, lambda before, turn: digest([before, turn]), initial=""))[1:]
        whole = self._key(turns, turns)
        return [f"{whole}.{place}" for place in range(len(turns))]

    def _key(self, content: object, turns: Iterable[Turn]) -> str:
        return digest([content, "in parts"] if self.any_in_parts(turns) else content)

    def _list_unknown(self, rows: list[Utterance], turns: list[Turn], what: str) -> None:
        for row, turn in zip(rows, turns, strict=True):
            if turn.text and (count := self._counts[turn]).unknown:
                cause = f"{count.unknown:,} of the {count.total:,} tokens of {what} are unknown to the tokenizer"
                self.unknown[row.id].append(Problem(row.id, UNKNOWN_TOKENS, cause))


def token_counts(spec: ExtractorSpec, turns: Iterable[Turn], live: bool) -> dict[Turn, TokenCount]:
    """Empty for an extractor without a fixed vocabulary."""
    if not spec.kind.counts_tokens:
        return {}
    by_key, options = {digest(turn): turn for turn in turns}, spec.options
    if spec.weights and spec.reads_dialogues:  # its fitted folder has the tokenizer, so nothing need be fetched
        options = options.model_copy(update={"weights": spec.weights})

    def count(missing: list[str]) -> Results[TokenCount]:
        for first in range(0, len(missing), _TEXTS_AT_ONCE):
            speakers, texts = zip(*map(by_key.get, some := missing[first : first + _TEXTS_AT_ONCE]), strict=True)
            yield from zip(some, spec.kind.count_tokens(options, texts, speakers), strict=True)

    with open_cache(None if live else use_entry("tokens", digest(spec.identity), spec.label), JSON) as cache:
        return {by_key[key]: TokenCount(*found) for key, found in cache.fetch(by_key, count).items()}


def _refuse_mostly_unknown(spec: ExtractorSpec, texts: Sequence[tuple[str, TokenCount]], what: str) -> None:
    """By tokens or by texts, since some tokenizers make one unknown token of a whole sentence."""
    unknown, total = sum(count.unknown for _, count in texts), sum(count.total for _, count in texts)
    lost = [text for text, count in texts if 2 * count.unknown > count.total]
    if 2 * unknown > total or 2 * len(lost) > len(texts):
        model = _MULTILINGUAL.get(spec.name, "FacebookAI/xlm-roberta-base")
        raise ScmmError(
            f"The tokenizer of {spec.options.weights or spec.options.model} does not know the script of {what}: "
            f'{unknown:,} of {total:,} tokens are unknown, as in "{lost[0][:40]}". Different texts would get one '
            f"vector. Train with a multilingual model, such as text.{spec.name}.model: {model}."
        )


class Clips:
    def __init__(
        self, modality: str, manifest: Manifest, root: Callable[[], Path], faces: FaceOptions | None = None
    ) -> None:
        """To find who is talking, a row's picture is read with its sound, or else with its own file's."""
        self._root, self._speaking = root, faces if faces and faces.finds_speaker else None
        self._clips: dict[str, list[Clip]] = {}  # the modality's own, and then that sound
        self.keys: Keys = [[]]
        for row in manifest.utterances:
            clips, key = [row.clips[modality]] if modality in row.clips else [], None
            if clips and self._speaking:
                clips.append(sound if (sound := row.clips.get("audio")) and sound.file else clips[0])
            if clips:
                self._clips[key := _key(clips)] = clips
            self.keys[0].append(key)

    def run(self, missing: list[str], run: Callable[[list[ClipJob]], Outcomes]) -> Results[Any]:
        """Hands an outcome on only if its files are what `prepare` read, or it would be cached under other content."""
        hashes = {piece.file: piece.hash for key in missing for piece in self._pieces(key) if piece.hash}  # not live
        paths = {file: self._root() / file for file in hashes}
        stamps, contents = {file: file_stamp(path) for file, path in paths.items()}, file_digests(paths.values())
        for path in (path for file, path in paths.items() if contents[path] != hashes[file]):
            raise ScmmError(f"{path} has changed since `prepare` read it. Run `dvc repro` again.")

        def checked(jobs: list[ClipJob]) -> Outcomes:
            with closing(run(jobs)) as outcomes:
                for outcome in outcomes:
                    for file in {piece.file for piece in self._pieces(outcome.key)} & paths.keys() if outcome else ():
                        if not paths[file].exists() or file_stamp(paths[file]) != stamps[file]:
                            raise ScmmError(
                                f"{paths[file]} changed while it was being read. Run again once it is complete."
                            )
                    yield outcome

        jobs = self._jobs(missing)
        if not paths:
            return _values(run(jobs))
        # The largest file first, so that no core is left with a long one at the end.
        jobs.sort(key=lambda job: -next(iter(job.values())).excerpts[0][0].stat().st_size)
        return _values(with_cached_tracks(self._speaking, jobs, checked) if self._speaking else checked(jobs))

    def _jobs(self, missing: list[str]) -> list[ClipJob]:
        jobs: dict[str, ClipJob] = defaultdict(dict)
        for key in sorted(missing, key=lambda key: self._clips[key][0].span.end or math.inf):
            clip, *sound = self._clips[key]
            heard = self._excerpts(*sound) if sound else ()
            jobs[key if clip.then else clip.hash][key] = ClipInput(self._excerpts(clip), clip.decoded, clip.rate, heard)
        return list(jobs.values())

    def _pieces(self, key: str) -> list[Clip]:
        return [piece for clip in self._clips[key] for piece in clip.pieces]

    def _excerpts(self, clip: Clip) -> list[Excerpt]:
        return [(self._root() / piece.file, piece.span) for piece in clip.pieces]


def _values(outcomes: Outcomes) -> Results[Any]:
    with closing(outcomes):
        yield from ((outcome.key, outcome.value) if outcome else None for outcome in outcomes)


def _key(clips: list[Clip]) -> str:
    keys = [digest([part for piece in clip.pieces for part in _identity(piece)]) for clip in clips]
    return keys[0] if len(keys) == 1 else digest(keys)


def _identity(piece: Clip) -> tuple[object, ...]:
    return piece.hash, piece.span.start, piece.span.end, piece.span.channel, piece.span.crop
