"""Turns an exported image network's convolutions into 8-bit integers."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.acceleration.engine import INPUT  # first, since it turns ONNX Runtime's telemetry off

# Real frames reach further than the made-up ones, and a clipped value costs more than a coarser step.
_HEADROOM = 1.25
_LARGEST_WEIGHT = 64  # with reduce_range


def in_int8(model: bytes, examples: np.ndarray) -> bytes:
    """`examples` are normalised images, which show each activation's range."""
    import onnx
    from onnxruntime import quantization
    from onnxruntime.quantization import calibrate

    class Examples(quantization.CalibrationDataReader):
        remaining = iter(examples)

        def get_next(self) -> Any:
            return next(({INPUT: image[None]} for image in self.remaining), None)

    kinds = ["Conv", "Relu"]
    with tempfile.TemporaryDirectory() as scratch:
        merged, ranges, result = (Path(scratch, name) for name in ("merged.onnx", "ranges.json", "int8.onnx"))
        quantization.quant_pre_process(onnx.load_from_string(model), merged, skip_symbolic_shape=True)
        calibrator = quantization.create_calibrator(merged, kinds, str(Path(scratch, "watched.onnx")))
        calibrator.collect_data(Examples())
        widened = {name: _widened(seen.range_value) for name, seen in calibrator.compute_data().items()}
        calibrate.save_tensors_data(calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, widened), ranges)
        network = onnx.load(merged)
        first, *others = (node for node in network.graph.node if node.op_type == "Conv")
        for tensor in network.graph.initializer:
            if any(tensor.name == node.input[1] for node in others):
                tensor.CopyFrom(onnx.numpy_helper.from_array(_rounded(onnx.numpy_helper.to_array(tensor)), tensor.name))
        onnx.save(network, merged)
        logging.disable(logging.WARNING)  # it advises another format, which is slower here
        try:
            quantization.quantize_static(
                merged,
                result,
                Examples(),
                quantization.QuantFormat.QOperator,
                kinds,
                per_channel=True,
                reduce_range=True,  # without VNNI, a processor adds two products in 16 bits
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=[first.name],
                calibration_cache_path=ranges,
            )
        finally:
            logging.disable(logging.NOTSET)
        return result.read_bytes()


def _widened(bounds: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """To a few digits, so that another processor's rounding gives the same network."""
    return tuple((bound * _HEADROOM).astype(np.float16).astype(np.float32) for bound in bounds)


def _rounded(weight: np.ndarray) -> np.ndarray:
    """To the values that int8 has. Each kernel keeps its sum, since its inputs are alike and errors would add up."""
    kernels = weight.reshape(*weight.shape[:2], -1)
    step = np.maximum(np.abs(kernels).max((1, 2), keepdims=True), 1e-20) / _LARGEST_WEIGHT
    lower = np.floor(kernels / step)
    remainders = kernels / step - lower
    goes_up = (-remainders).argsort(2).argsort(2) < remainders.sum(2, keepdims=True).round()
    return ((lower + goes_up) * step).reshape(weight.shape).astype(np.float32)
