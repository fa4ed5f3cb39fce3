"""Reading a table through `corpus.columns`, against the same table under our own headers.

    python -m benchmarks.tables [--rows N] [--rounds N]

Both give the same utterances. Only the reading is timed, so the ratio for all of `prepare` is nearer to 1.
"""

import argparse
import csv
import gc
import tempfile
import time
from pathlib import Path

from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus
from scmm.pipeline.runtime.resources import sweep_rarely

_MAPPING = {
    "columns": {
        "split": "Set",
        "dialogue": ["Season", "Scene"],
        "turn": "Line No.",
        "id": "{dialogue}-{turn}",
        "speaker": "Who",
        "text": "Line",
        "emotion": "Label",
    },
    "split": {"names": {"Test1": "test"}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sweep_rarely()  # as the command does
    settings = {"plain": CorpusSection(format="table"), "mapped": CorpusSection(format="table", **_MAPPING)}
    seconds, contents = {name: [] for name in settings}, {}
    with tempfile.TemporaryDirectory() as scratch:
        _write_tables(Path(scratch), options.rows)
        for _ in range(options.rounds):
            for name, section in settings.items():
                gc.collect()
                start = time.process_time()
                rows = read_corpus(section, Path(scratch, name), ("emotion",)).utterances
                seconds[name].append(time.process_time() - start)
                contents[name] = hash(
                    tuple(
                        (row.id, row.split, row.dialogue, row.turn, row.speaker, row.text, *row.labels.values())
                        for row in rows
                    )
                )
                del rows
    assert contents["plain"] == contents["mapped"]
    plain, mapped = min(seconds["plain"]), min(seconds["mapped"])
    print(f"{options.rows:,} rows, CPU seconds: plain {plain:.2f}, mapped {mapped:.2f}, ratio {mapped / plain:.2f}")


def _write_tables(folder: Path, rows: int) -> None:
    plain = [["split", "dialogue", "turn", "id", "speaker", "text", "emotion"]]
    mapped = [["Set", "Season", "Scene", "Line No.", "Who", "Line", "Label"]]
    for number in range(rows):
        season, scene, turn = number // 1_000, number // 10 % 100, number % 10
        split, dialogue = ("train", "train", "dev", "test")[scene % 4], f"{season}_{scene}"
        said = [f"speaker {number % 6}", f"This is, I think, line {number}.", ("joy", "anger", "fear")[number % 3]]
        plain.append([split, dialogue, turn, f"{dialogue}-{turn}", *said])
        mapped.append([split.replace("test", "Test1"), season, scene, turn, *said])
    for name, table in (("plain", plain), ("mapped", mapped)):
        (folder / name).mkdir()
        with (folder / name / "utterances.csv").open("w", newline="") as file:
            csv.writer(file).writerows(table)


if __name__ == "__main__":
    main()
