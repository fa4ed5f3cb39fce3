"""The card is read back by huggingface_hub and by a Markdown parser, and compared with the results."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

import scmm
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.artifacts.upgrades import FORMAT
from scmm.pipeline.report.folder_contents import UsedExtractor
from scmm.pipeline.report.markdown import plain
from scmm.pipeline.report.model_card import write_card
from scmm.pipeline.storage.files import write_json
from tests.extractors import tiny
from tests.workspace import NO_MEDIA, Workspace, read_csv, text_rows, write_table

TRAINING = ("prepare", "extract_text", "train")
NAMES = {"joy": "<b>a|b</b> *c*", "anger": "[x](https://a.example) `y` _z_", "fear": "no"}
CORPUS = '1e3: "é" #x --- <i>'
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def card_of(workspace):
    return (workspace.folders.model / "README.md").read_text(encoding="utf-8")


def table_rows(text):
    rows = []
    for token in MARKDOWN.parse(text):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and token.level == 4:
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def paths_in(workspace, *roots):
    files = (file for file in workspace.folders.model.rglob("*") if file.is_file())
    return [file for file in files for root in roots if str(root).encode() in file.read_bytes()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Every kind of task, with two seeds and two folds, and markup in its names."""
    workspace = Workspace(tmp_path_factory.mktemp("card"))
    rows = [
        row | {"emotion": NAMES[row["emotion"]], "tags": f"{row['mood']};{row['emotion']}", "level": n % 5}
        for n, row in enumerate(text_rows(24))
    ]
    for row in rows:
        del row["split"]
    write_table(workspace.root / CORPUS / "utterances.csv", rows)
    corpus = {"format": "table", "root": str(workspace.root / CORPUS), "split": {"folds": 2}}
    corpus["targets"] = {"emotion": "class", "tags": "multilabel", "level": "continuous"}
    train = {"tasks": ["emotion", "tags", "level"], "seeds": [0, 1], "centre_by": "speaker"}
    text = {"extractor": "bilstm", "bilstm": {"epochs": 1, "embedding": 8, "hidden": 8}}
    return workspace.set({"corpus": corpus, "train": train, "text": text, "model.name": "linear", **NO_MEDIA}).run()


@pytest.mark.slow
def test_its_scores_are_the_dev_lines_of_intervals_csv(trained):
    card = ModelCard(card_of(trained))
    lines = read_csv(trained.folders.results / "intervals.csv")
    dev = {(one["task"], one["measure"]): one for one in lines if one["split"] == "dev"}
    shown = [row for row in table_rows(card.text) if len(row) == 5][1:]
    assert {row[0] for row in shown} == {"emotion", "tags", "level"}
    for task, measure, score, interval, _ in shown:
        line = dev[task, measure]
        expected = [float(line[column]) for column in ("score", "low", "high")]
        np.testing.assert_allclose(list(map(float, [score, *interval.split(" to ")])), expected, atol=5.1e-5)
    listed = [[one.task_name, one.metric_type, f"{one.metric_value:.4f}"] for one in card.data.eval_results]
    assert listed == [row[:3] for row in shown]
    assert {one.dataset_split for one in card.data.eval_results} == {"dev"} and "test" not in card.content.split()


@pytest.mark.slow
def test_it_is_a_valid_card_in_which_names_stay_text(trained):
    card = ModelCard(text := card_of(trained))
    assert card.data.library_name == "scmm" and card.data.license is None
    result = card.data.eval_results[0]
    assert result.dataset_name == CORPUS
    assert re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", result.dataset_type, re.ASCII)  # the Hub's rule
    assert YAML(typ="safe").load(text.split("\n---\n")[0]) == card.data.to_dict()  # the Hub reads YAML 1.2
    assert ["emotion", "one class", ", ".join(trained.manifest.classes["emotion"])] in table_rows(card.text)
    assert not re.search("<(b|i|a|em|code)[ >]", MARKDOWN.render(card.text.partition("## How")[0]))


@pytest.mark.slow
def test_it_states_its_limits_and_its_words_and_has_the_same_bytes_elsewhere(trained, tmp_path):
    text = card_of(trained)
    for said in ("centred by speaker", "not causal", "fitted once", "holds words of the corpus", "fold1/words.json"):
        assert said in text
    assert "--trust-code" not in text and not paths_in(trained, trained.root)
    moved = Workspace(shutil.copytree(trained.root, tmp_path / "moved"))
    moved.settings = trained.settings
    assert card_of(moved.set({"corpus.root": str(moved.root / CORPUS)}).run("train")) == text


@pytest.mark.parametrize(
    "text",
    ["a_b *c* __d__", "# a", "1. a", "- a", "+", "> a", "<!-- a", "![a](b)", "a\\", "&amp;", "~~a~~", "```", "="],
)
def test_plain_text_is_shown_as_written(text):
    _, inline, _ = MARKDOWN.parse(plain(text))
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


@pytest.mark.parametrize(
    ("modality", "name", "model", "files", "licence"),
    [
        ("audio", "opensmile", None, {}, "audEERING research licence: non-commercial, and it covers the features"),
        ("text", "sbert", "sentence-transformers/all-MiniLM-L6-v2", {}, "Apache-2.0"),
        ("video", "resnet", "resnet50.fb_swsl_ig1b_ft_in1k", {}, "see the weights' own card"),
        ("video", "resnet", "resnet18", {"weights": ""}, "that of its author's own weights, which scmm does not know"),
    ],
)
def test_a_licence_is_stated_only_for_the_weights_that_it_covers(modality, name, model, files, licence):
    record = {"extractor": name, "options": {"model": model}, "files": files}
    assert UsedExtractor(modality, Path(), record).licence == licence


def test_a_tuned_encoder_is_linked_at_its_commit_and_named_as_the_base_model(workspace):
    workspace.table(text_rows()).set({"model.name": "linear"}).run(*TRAINING)
    options = {"model": "facebook/wav2vec2-base-960h", "revision": "a" * 40}
    record = {"format": FORMAT, "extractor": "finetuned", "options": options, "files": {}, "fitted": True}
    write_json(workspace.folders.model / "extractors/audio/extractor.json", record)
    write_card(read_model(workspace.folders.model), workspace.manifest, [])
    assert ModelCard(card_of(workspace)).data.base_model == [options["model"]]
    assert f"(https://huggingface.co/{options['model']}/tree/{'a' * 40})" in card_of(workspace)


@pytest.mark.slow
def test_the_demo_is_marked_as_synthetic_and_opensmile_as_non_commercial(workspace, small_demo):
    """Extracting with openSMILE takes seconds, so only its record is here."""
    workspace.set({"corpus.root": str(small_demo), "model.name": "linear", "train.causal": True, **NO_MEDIA})
    text = card_of(workspace.run(*TRAINING))
    assert "corpus is synthetic" in text and "It is causal" in text and "commercial" not in text
    record = {"format": FORMAT, "extractor": "opensmile", "files": {}}
    write_json(workspace.folders.model / "extractors/audio/extractor.json", record)
    write_card(read_model(workspace.folders.model), workspace.manifest, [])
    assert "**This model reads openSMILE's features, which its licence keeps from commercial" in card_of(workspace)


@pytest.mark.slow
def test_a_plugin_is_saved_without_its_paths_or_else_its_author_is_told(workspace, capsys):
    (workspace.root / "words.txt").write_text("joy")
    (workspace.root / "mine.py").write_text(
        "import pathlib, scmm\n"
        "class Mine(scmm.SCMM):\n"
        "    class Options(scmm.SCMM.Options):\n"
        "        words: pathlib.Path\n"
        "        log: pathlib.Path\n"
        "        note: str = ''\n"
    )
    options = {"words": str(workspace.root / "words.txt"), "log": str(workspace.root / "log.txt")}
    plugin = {"file": str(workspace.root / "mine.py"), "options": options}
    text = card_of(workspace.table(text_rows()).set({"model": {"name": "plugin", "plugin": plugin}}).run(*TRAINING))
    assert "may hold words" in text and "files/words/words.txt" in text and "--trust-code" in text
    assert not paths_in(workspace, workspace.root) and "path of this machine" not in capsys.readouterr().out
    workspace.set({"model.plugin.options.note": "/scratch/ann/notes"}).run("train")
    assert "model.json has a path of this machine" in capsys.readouterr().out and "scratch" not in card_of(workspace)


@pytest.mark.slow
def test_a_model_on_precomputed_vectors_offers_no_command_that_would_fail(workspace):
    workspace.table([row | {"id": f"u{n}"} for n, row in enumerate(text_rows())])
    np.savez(file := workspace.root / "vectors.npz", **{f"u{n}": np.array([n, n % 3.0]) for n in range(48)})
    workspace.set({"text": {"extractor": "precomputed", "precomputed.file": str(file)}}).run(*TRAINING)
    assert "cannot label new input" in card_of(workspace) and "scmm predict" not in card_of(workspace)
    assert "holds no words of the corpus" in card_of(workspace) and not paths_in(workspace, workspace.root)


@pytest.mark.slow
def test_local_weights_leave_no_path_and_are_still_found(workspace, tmp_path_factory, cache):
    elsewhere = tmp_path_factory.mktemp("weights")
    bert, llama = (
        tiny.bert(elsewhere / "bert", " ".join(row["text"] for row in text_rows()).split()),
        tiny.language_model(elsewhere / "llama"),
    )
    text = {"finetuned": {"weights": str(bert), "epochs": 1}, "llm": {"weights": str(llama), "prompt": "{dialogue}So:"}}
    workspace.table(text_rows(8, 3)).set({"text": text | {"extractor": ["finetuned", "llm"]}}).run(*TRAINING)
    assert not paths_in(workspace, elsewhere, workspace.root, cache)
    for said in ("weights llama, which are not in this folder", "a prompt of its author's own", "may have memorised"):
        assert said in card_of(workspace)
    assert scmm.Predictor(workspace.folders.model)
    shutil.rmtree(cache)
    with pytest.raises(scmm.ScmmError, match="no copy of them"):
        scmm.Predictor(workspace.folders.model)
    (workspace.root / "llama").symlink_to(llama)
    assert scmm.Predictor(workspace.folders.model)
