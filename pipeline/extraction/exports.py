"""Keeps an image network's export to ONNX in the cache."""

from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.hashing import digest, library_versions


def start_network(choice: Choice, network: ImageNetwork, uses_cache: bool) -> str:
    """It returns what the user should be told, if anything."""
    failure = _start_from_cache(choice, network) if uses_cache and network.suits_the_engine else network.start()[1]
    return failure and f"{choice.label} stays on PyTorch, since ONNX Runtime cannot run it: {failure}"


def _start_from_cache(choice: Choice, network: ImageNetwork) -> str:
    weights = [choice.identity.get(part) for part in ("extractor", "options", "files", "version", "int8")]
    key = digest([weights, library_versions([*network.libraries, "torch", "onnx", "onnxruntime"])])
    with use_entry("exports", key, choice.label, exclusive=True) as folder:
        file = folder / "network.onnx"
        exported, failure = network.start(file.read_bytes() if file.exists() else b"")
        if exported:
            with replacing(file) as draft:
                draft.write_bytes(exported)
    return failure
