"""The stage that checks params.yaml, and fingerprints what DVC cannot see: code, libraries, plugins and weights."""

from typing import Any

from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.start import locate_start
from scmm.pipeline.artifacts.step_counts import STEPS_VERSION
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import choose_model, modalities_read
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.pulled import pulled_features
from scmm.pipeline.extraction.spec import choose_extractors, choose_raw
from scmm.pipeline.report.pages import templates_digest
from scmm.pipeline.runtime.resources import requested_device, worker_count
from scmm.pipeline.storage.files import read_json, write_json
from scmm.pipeline.storage.hashing import code_digest, path_digest


def run(config: Config, folders: Folders) -> None:
    requested_device(), worker_count()  # a mistake in the environment is found before any work, too
    modalities_read(config)
    fingerprints: dict[str, Any] = {
        "train": {"code": code_digest("scmm.pipeline.stages.train"), "model": choose_model(config.model).identity},
        "evaluate": {"code": code_digest("scmm.pipeline.stages.evaluate"), "templates": templates_digest()},
    }
    if loss := choose_loss(config.train):
        fingerprints["train"]["loss"] = loss.identity
    if start := config.train.init_from:
        fingerprints["train"]["start"] = path_digest(locate_start(start, folders.model))
    for modality in MODALITIES:
        if pulled := pulled_features(config, modality):  # its own fingerprint, so that DVC skips the stage
            fingerprints[f"extract_{modality}"] = read_json(pulled.inputs[f"data/fingerprints/extract_{modality}.json"])
        elif modality in config.modalities:
            identities = [spec.identity for spec in choose_extractors(config, modality)]
            steps = STEPS_VERSION if config.section(modality).steps else None
            fingerprints[f"extract_{modality}"] = {"extractors": identities, "steps": steps}
            if modality == "text" and config.described:
                fingerprints["extract_text"]["wording"] = code_digest("scmm.pipeline.extraction.measurements")
        else:
            fingerprints[f"extract_{modality}"] = {"extractor": None}
        if raw := choose_raw(config, modality):
            fingerprints[f"extract_{modality}"]["raw"] = raw.identity
    for stage, fingerprint in fingerprints.items():
        write_json(folders.fingerprints / f"{stage}.json", fingerprint)
