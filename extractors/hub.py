"""Weights from Hugging Face, always at an exact commit."""

import json
import re
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

from scmm.errors import ScmmError
from scmm.extractors.contract import Extractor
from scmm.options import Options, option

_COMMIT = re.compile(r"[0-9a-f]{40}")
# Many repositories hold the same weights again for other runtimes.
_OTHER_FORMATS = ["*.h5", "*.msgpack", "*.ot", "*.onnx", "*.tflite", "onnx/*", "openvino/*", "coreml/*"]


class HubOptions(Options):
    model: str
    revision: str | None = option(None, "commit, tag or branch; null: the commit that scmm pins")
    weights: Path | None = option(None, "a local copy, used in place of the download")


class HubExtractor(Extractor):
    """An extractor whose options are HubOptions."""

    owner: ClassVar[str] = ""
    """Who publishes a model that is named without an owner."""

    @classmethod
    def repository(cls, options: Any) -> str:
        return options.model if "/" in options.model or not cls.owner else f"{cls.owner}/{options.model}"

    @classmethod
    def pin(cls, options: Any) -> Any:
        if options.weights:
            return options.model_copy(update={"revision": None})
        try:
            commit = _commit_of(cls.repository(options), options.revision)
        except Exception as error:  # the client raises its own errors and those of its HTTP library
            raise cls._unavailable(options, error) from error
        return options.model_copy(update={"revision": commit})

    @classmethod
    def download(cls, options: Any) -> None:
        cls.locate(options)

    @classmethod
    def locate(cls, options: Any) -> Path:
        """The user's copy of the weights, or else the folder that they are downloaded to."""
        if options.weights:
            return options.weights
        try:
            return _snapshot(cls.repository(options), cls.pin(options).revision)
        except ScmmError:
            raise
        except Exception as error:
            raise cls._unavailable(options, error) from error

    @classmethod
    def _unavailable(cls, options: Any, error: Exception) -> ScmmError:
        repository = cls.repository(options)
        revision = f" --revision {options.revision}" if options.revision else ""
        reason = str(error).strip().partition("\n")[0]
        return ScmmError(
            f"Cannot get {repository} from Hugging Face: {reason}\n"
            f"Check the name and the connection. Or run `hf download {repository}{revision} --local-dir DIR` "
            f"on another machine, copy DIR here, and set {cls.name}.weights in params.yaml to it."
        )


def _commit_of(repository: str, revision: str | None) -> str:
    pinned = json.loads(files("scmm.extractors").joinpath("revisions.json").read_text())
    revision = revision or pinned.get(repository, "main")
    if _COMMIT.fullmatch(revision):
        return revision
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A branch stays at the commit that this machine saw first, so a run needs no network and never drifts.
    config = try_to_load_from_cache(repository, "config.json", revision=revision)
    if not isinstance(config, str):
        config = hf_hub_download(repository, "config.json", revision=revision)
    return Path(config).parent.name


def _snapshot(repository: str, commit: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class LateBar(tqdm):
        """Weights that are already here show no bar."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2})

    fetch = partial(snapshot_download, repository, revision=commit, tqdm_class=LateBar)
    folder = Path(fetch(ignore_patterns=[*_OTHER_FORMATS, "*.bin"]))
    if not any(folder.glob("*.safetensors")):  # older repositories have only PyTorch's own format
        fetch(ignore_patterns=_OTHER_FORMATS)
    return folder
