"""Weights from Hugging Face, always at an exact commit."""

import glob
import json
import re
from collections.abc import Iterator
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

from scmm.errors import ScmmError
from scmm.extractors.contract import Extractor
from scmm.options import Options, option

_COMMIT = re.compile(r"[0-9a-f]{40}")
# Configurations and vocabularies. Many repositories hold their weights several times, so those are fetched by name.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.tokenizer", "*.tiktoken", "*.jinja", "*vocab.pkl"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


class HubOptions(Options):
    model: str
    revision: str | None = option(None, "commit, tag or branch; null: the commit that scmm pins")
    weights: Path | None = option(None, "a local copy, used in place of the download")

    @property
    def source(self) -> str:
        """What a message calls the model."""
        return str(self.weights or self.model)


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
    def locate(cls, options: Any, with_weights: bool = True) -> Path:
        """The user's copy of the model, or else the folder that it is downloaded to."""
        if options.weights:
            return options.weights
        try:
            return _snapshot(cls.repository(options), cls.pin(options).revision, with_weights)
        except ScmmError:
            raise
        except Exception as error:
            raise cls._unavailable(options, error) from error

    @classmethod
    def _unavailable(cls, options: Any, error: Exception) -> ScmmError:
        repository = cls.repository(options)
        revision = f" --revision {options.revision}" if options.revision else ""
        return ScmmError(
            f"Cannot get {repository} from Hugging Face: {explain_refusal(error, repository)} "
            f"Or run `hf download {repository}{revision} --local-dir DIR` "
            f"on another machine, copy DIR here, and set {cls.name}.weights in params.yaml to it."
        )


def explain_refusal(error: Exception, repository: str) -> str:
    """The cause, and what to do."""
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    refusal = next((one for one in (error, error.__cause__) if isinstance(one, HfHubHTTPError)), None)
    if isinstance(refusal, GatedRepoError):
        return f"it is gated.\nAccept its terms at https://huggingface.co/{repository}, then {log_in}."
    if isinstance(refusal, RepositoryNotFoundError):
        return f"it does not exist, or it is private.\nCheck the name. For a private model, {log_in}."
    reason = " ".join(str(refusal or error).split())[:400]
    if refusal and refusal.response.status_code in (401, 403):
        return f"{reason}\nIf it is gated or private, accept its terms and {log_in}, with a token that may read it."
    return f"{reason}\nCheck the name and the connection."


def pinned_commit(repository: str) -> str | None:
    return json.loads(files("scmm.extractors").joinpath("revisions.json").read_text()).get(repository)


def _commit_of(repository: str, revision: str | None) -> str:
    revision = revision or pinned_commit(repository) or "main"
    if _COMMIT.fullmatch(revision):
        return revision
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    # A branch stays at the commit that this machine saw first, so a run needs no network and never drifts.
    for name in ("config.json", "modules.json"):  # a static sentence-transformers model has only the second
        if isinstance(file := try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(file).parent.name
    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
    except RemoteEntryNotFoundError:
        return Path(hf_hub_download(repository, "modules.json", revision=revision)).parent.name


@cache
def late_bar() -> Any:
    from huggingface_hub.utils.tqdm import tqdm

    class LateBar(tqdm):
        """Files that are small or already here show no bar."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2})

    return LateBar


def _snapshot(repository: str, commit: str, with_weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    fetch = partial(
        snapshot_download, repository, revision=commit, ignore_patterns=_OTHER_RUNTIMES, tqdm_class=late_bar()
    )
    root = Path(fetch(allow_patterns=_SMALL_FILES))
    for folder in dict.fromkeys([root, *_module_folders(root)]) if with_weights else ():
        for checkpoint in _checkpoints(folder):
            # With the small files again, since the client warns when nothing matches.
            names = [glob.escape(file.relative_to(root).as_posix()) for file in checkpoint]
            fetch(allow_patterns=[*names, *_SMALL_FILES])
            if all(map(Path.exists, checkpoint)):
                break
    return root


def _module_folders(root: Path) -> Iterator[Path]:
    """Those of a sentence-transformers model, whose routers have modules of their own."""
    for module in _json(root / "modules.json"):
        yield (folder := root / module["path"])
        for config in ("router_config.json", "config.json"):
            yield from (folder / name for name in _json(folder / config).get("types", ()))


def _checkpoints(folder: Path) -> Iterator[list[Path]]:
    """The files of each checkpoint that the folder may have, in the order that transformers looks for them."""
    named = _json(folder / "config.json").get("transformers_weights")
    for name in [named.removesuffix(".index.json")] if named else ["model.safetensors", "pytorch_model.bin"]:
        yield [folder / name]
        if shards := _json(folder / f"{name}.index.json").get("weight_map"):
            yield [folder / shard for shard in set(shards.values())]


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else {}
