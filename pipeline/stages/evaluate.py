"""The stage that scores the saved model and writes the results."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import MEDIA, Manifest, Problem, read_manifest, read_problems
from scmm.pipeline.artifacts.model_folder import SavedModel, read_model
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.media_checks import leak_caveats
from scmm.pipeline.evaluation.metrics import TaskScores, score_all
from scmm.pipeline.evaluation.plots import write_plots
from scmm.pipeline.evaluation.predictions import FeaturesOf, Predictions, predict_all
from scmm.pipeline.evaluation.results import Results, write_withheld
from scmm.pipeline.evaluation.robustness import score_missing, without
from scmm.pipeline.evaluation.slices import check_slices
from scmm.pipeline.extraction.faces import speaker_caveats
from scmm.pipeline.extraction.stored import open_features
from scmm.pipeline.report.report import write_report
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import choose_device
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.training.screening import screening_caveats


def run(config: Config, folders: Folders) -> None:
    manifest, model = read_manifest(folders.manifest), read_model(folders.model)
    check_slices(config.evaluate.by, manifest)
    modalities, centre_by = model.blueprint.modalities, model.blueprint.settings.centre_by

    def predict(features_of: FeaturesOf) -> list[Predictions]:
        return list(predict_all(model, manifest, features_of, config.evaluate.splits, choose_device()))

    def score_without(*names: str) -> list[TaskScores]:
        inputs = {name: np.full(len(manifest.utterances), name in names) for name in modalities}
        return score_all(predict(without(features_of, [inputs])), manifest, centre_by)

    problems = _problems(config, folders, model)
    groups: list[tuple[str, ...]] = [MEDIA] if len(modalities) > len(MEDIA) else []
    groups += [(name,) for name in modalities if len(modalities) > 1]
    with open_features(config.corpus, manifest, folders, modalities, model.folder / "extractors") as features_of:
        predictions = predict(features_of)
        robustness = score_missing(predict, features_of, manifest, config.evaluate.missing, centre_by)
        withheld = {names: score_without(*names) for names in groups}
    caveats = _caveats(config, manifest, model, problems)
    results = Results.of(model, manifest, predictions, problems, caveats, config.evaluate.by, robustness)
    with replacing(folders.results) as folder:
        results.write(folder)
        write_plots(folder / "plots", model, results.predictions)
        write_withheld(folder / "withheld.csv", {name: withheld[name,] for name in modalities if withheld})
        write_report(folder / "report.html", config.corpus, model, results, withheld)
    say(results.summary)
    say(
        f"Results are in {folders.results}: open report.html."
        + f" problems.csv lists {len({one.id for one in problems}):,} utterances." * bool(problems)
    )


def _caveats(config: Config, manifest: Manifest, model: SavedModel, problems: list[Problem]) -> Iterator[str]:
    if manifest.corrections:
        unreached = [name for name in MEDIA if "precomputed" in config.section(name).extractors]
        note = f" Precomputed {' and '.join(unreached)} vectors follow its masks, but not its new clips."
        yield manifest.corrections.summary + note * bool(unreached)
    if model.blueprint.links and model.blueprint.settings.relevance == "annotated":
        yield "RaM read the annotated relevance of the scored rows, which gives labels away."
    if config.described:
        yield (
            f"The text has words for {' and '.join(Path(one).name for one in config.described)} (text.llm.describe). "
            "They stay where another modality is withheld or left out, and must not come from the labels."
        )
    for name in model.blueprint.widths if len(model.blueprint.settings.seeds) > 1 else ():
        if model.extractor(name).get("fitted"):
            yield f"The {name} extractor was fitted with one seed, so intervals leave out how its fits differ."
    yield from (*screening_caveats(model.runs), *model.calibration_caveats())
    yield from (*leak_caveats(problems), *speaker_caveats(problems))


def _problems(config: Config, folders: Folders, model: SavedModel) -> list[Problem]:
    """The corpus's, but not those of media that nothing read, and the extractors' own."""
    used = model.blueprint.modalities
    unread = {name for name in MODALITIES if name not in used or config.section(name).extractor == "precomputed"}
    unread -= model.blueprint.model.raw.keys()
    of_corpus = [one for one in read_problems(folders.problems("corpus")) if one.modality.split()[0] not in unread]
    return of_corpus + [problem for name in used for problem in read_problems(folders.problems(name))]
