"""docs/tutorial.md, run as it is written."""

import re
import shlex
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from scmm.pipeline.cli import main
from tests.pipeline.stages.commands import CHECKOUT, run
from tests.workspace import UNDRAWN, read_csv

PAGE = (CHECKOUT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def execute(line):
    program, *arguments = shlex.split(line)
    if program != "scmm":
        return run("sh", "-c", line, cwd=Path.cwd())
    assert main(arguments) == 0
    return ""


def test_an_idea_takes_under_forty_lines():
    assert 0 < sum(block.count("\n") for *_, block in BLOCK.findall(PAGE.partition("## Try an idea")[2])) < 40


@pytest.mark.slow
def test_it_ends_in_a_paired_test_against_scmm(workspace, monkeypatch):
    # Drawing would be most of the time, and the report's own tests have the charts.
    monkeypatch.setattr("scmm.pipeline.report.report._saved", lambda *_: UNDRAWN)
    monkeypatch.setattr("scmm.pipeline.report.report.tsne_maps", lambda _: ())
    execute("git init")
    for name, language, block in BLOCK.findall(PAGE):
        if name:
            Path(name).write_text(block, encoding="utf-8")
        elif language == "yaml":
            workspace.set(YAML(typ="safe").load(block))
        else:
            *_, printed = map(execute, block.splitlines())
    table = {line["variant"]: line for line in read_csv(Path("studies/idea/table.csv"))}
    assert table.keys() == {"SCMM", "Idea", "Linear"} and "Idea" in printed
    assert 0 < float(table["Idea"]["p"]) <= 1
    # A convolution over five turns in place of two GRUs of half the width, at the workspace's width of 16.
    grus = 2 * 3 * (16 * 8 + 8 * 8 + 2 * 8)
    assert float(table["Idea"]["parameters"]) - float(table["SCMM"]["parameters"]) == 32 * (16 * 5 + 1) - grus
