"""Keeps an image network's export to ONNX in the cache."""

from scmm.extractors.video.network import EXPORT_VERSION, ImageNetwork
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.hashing import digest, library_versions


def start_network(choice: Choice, network: ImageNetwork) -> None:
    """Before the workers fork, so that they share what it makes."""
    if not network.suits_the_engine:
        network.start()
        return
    weights = [choice.identity[part] for part in ("extractor", "options", "files")]
    key = digest([weights, EXPORT_VERSION, library_versions([*network.libraries, "torch", "onnx", "onnxruntime"])])
    with use_entry("exports", key, choice.label, exclusive=True) as folder:
        file = folder / "network.onnx"
        exported, failure = network.start(file.read_bytes() if file.exists() else b"")
        if exported:
            with replacing(file) as draft:
                draft.write_bytes(exported)
    if failure:
        say(f"{choice.label} stays on PyTorch, since ONNX Runtime cannot run it: {failure}")
