"""Runs an image network on ONNX Runtime, which on a CPU merges the steps that PyTorch takes one by one."""

import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from scmm.extractors.inference import denormals_as_zero

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import. Its function of that purpose leaves some events on

import onnxruntime

INPUT = "pixels"


def export(network: Any, image: np.ndarray) -> bytes:
    """For one normalised image, 3 × height × width, at a time. That is also the fastest, as it stays in the cache."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The newer exporter takes ten times as long.
        torch.onnx.export(network, (torch.from_numpy(image)[None],), file, input_names=[INPUT], dynamo=False)
    return file.getvalue()


class Engine:
    """It has no threads of its own, so the forked workers can share it."""

    def __init__(self, model: bytes) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """On as many threads as PyTorch has, which in a worker is one."""
        if (threads := min(torch.get_num_threads(), len(images))) == 1:
            return np.concatenate(list(map(self._run, images)))
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self._run, images)))

    def _run(self, image: np.ndarray) -> np.ndarray:
        with denormals_as_zero():
            return self.session.run(None, {INPUT: image[None]})[0]
