"""Two GPUs on a machine that has none. PyTorch's fake tensors judge each operation that mixes devices.

Fake tensors alone have no values and no backward pass without a driver, so no stage could run on them. Here the values
stay on the CPU, and a tensor's memory is marked with the GPU that it is said to be on.
"""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

CPU = torch.device("cpu")
_ANSWERS = {
    Tensor.device.__get__: lambda device: device,
    Tensor.is_cuda.__get__: lambda device: device != CPU,
    Tensor.is_cpu.__get__: lambda device: device == CPU,
}
_ONLY_LOOKING = {torch._C._nn._parse_to, torch.device, torch._has_compatible_shallow_copy_type, Tensor.data.__set__}
# A packed sequence's lengths stay on the CPU.
_WITH_LENGTHS = {torch._pack_padded_sequence, torch._pad_packed_sequence, torch.lstm, torch.gru}
_DRIVER = {
    "is_available": True,
    "device_count": 2,
    "get_device_name": "A made-up GPU",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "get_rng_state": torch.zeros(1, dtype=torch.uint8),
    "mem_get_info": (2**36, 2**36),
    "memory_reserved": 0,
    "memory_allocated": 0,
    **dict.fromkeys(("set_device", "set_rng_state", "Stream")),
}


class WrongDevice(BaseException):
    """No `except Exception` in the product or a library can hide it."""


def device_of(tensor):
    is_plain = tensor.layout == torch.strided and not tensor.is_meta
    return getattr(tensor.untyped_storage(), "made_up_device", CPU) if is_plain else tensor.device


class MadeUpGpus(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = 0  # on a GPU

    def __torch_function__(self, function, types, given=(), named=None):
        named = named or {}
        if function in _ANSWERS:
            return _ANSWERS[function](device_of(given[0]))
        if function in _ONLY_LOOKING:
            return function(*given, **named)
        inputs = _tensors([*given, *named.values()])
        if target := _target(function, given, named):
            return _made_on(target, function, given, named, inputs)
        if function in _WITH_LENGTHS:
            inputs = [one for one in inputs if one.is_floating_point()]
        if not (gpus := (devices := set(map(device_of, inputs))) - {CPU, torch.device("meta")}):
            return function(*given, **named)
        if function in (Tensor.numpy, Tensor.__array__) and not named.get("force"):
            raise WrongDevice(f"NumPy cannot read a tensor on {gpus.pop()}.")
        is_mixed = len(devices) > 1 and function is not Tensor.copy_
        device = _judge(function, given, named, inputs) if is_mixed else gpus.pop()
        self.operations += 1
        result = function(*given, **named)
        for one in _tensors([result]):
            if function not in _WITH_LENGTHS or one.is_floating_point():
                _mark(one, device, inputs)
        return result


@contextmanager
def made_up_gpus():
    """A bare `cuda` is always the first, so use `cuda:1` to find one."""
    with pytest.MonkeyPatch.context() as stand_ins, MadeUpGpus() as mode:
        for name, answer in _DRIVER.items():
            stand_ins.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        stand_ins.setattr(
            torch.accelerator, "is_available", lambda: False
        )  # or an optimizer asks the driver for a stream
        stand_ins.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)
        stand_ins.setattr("scmm.pipeline.training.loop.StepGraphs", lambda _: None, raising=False)  # they need a driver
        try:
            yield mode
        finally:
            torch.use_deterministic_algorithms(False)


def _tensors(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(value)
    return found


def _target(function, given, named):
    """The device that a call names, if any."""
    device = named.get("device")
    if function is Tensor.to and device is None:
        places = (one for one in given[1:2] if isinstance(one, Tensor | torch.device | str | int))
        device = next((device_of(one) if isinstance(one, Tensor) else one for one in places), None)
    elif function is Tensor.type_as:
        device = device_of(given[1])
    elif function in (Tensor.cpu, Tensor.cuda):
        device = function.__name__ if len(given) == 1 else given[1]
    if device is None:
        return None
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _made_on(device, function, given, named, inputs):
    if device.type == "meta":
        return function(*given, **named)
    if function in (Tensor.to, Tensor.cuda) and not isinstance(given[-1], Tensor) and given[1:2] != ():
        given = given if isinstance(given[1], torch.dtype) else (given[0], CPU, *given[2:])
    named = named | ({"device": CPU} if "device" in named else {})
    result = given[0] if function is Tensor.cuda else function(*given, **named)
    if not isinstance(result, Tensor) or device_of(result) == device:
        return result
    (result := result.clone()).untyped_storage().made_up_device = device  # it may have shared its input's memory
    return result


def _mark(result, device, inputs):
    """A view, and a tensor that is changed in place, stay where they are."""
    if result.layout == torch.strided:
        memory = result.untyped_storage()
        if not hasattr(memory, "made_up_device") and all(memory is not one.untyped_storage() for one in inputs):
            memory.made_up_device = device


def _fake(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device_of(tensor))


def _judge(function, given, named, inputs):
    """The device of the result."""
    first, where = device_of(inputs[0]), ", ".join(f"{list(one.shape)} on {device_of(one)}" for one in inputs)
    fault = WrongDevice(f"{function.__name__} got {where}.")
    indices = _tensors(given[1:2]) if function in (Tensor.__getitem__, Tensor.__setitem__) else []
    if set(map(device_of, indices)) - {first, CPU}:  # fake tensors let an index on a GPU into any device
        raise fault
    try:
        with patch.object(torch.cuda, "is_available", lambda: False), FakeTensorMode():  # or it would call the driver
            fakes, named_fakes = tree_map_only(Tensor, _fake, (given, named))
            results = _tensors([function(*fakes, **named_fakes)])
    except DynamicOutputShapeException:  # it takes the values of a mask
        return first
    except RuntimeError as error:
        raise fault from error
    return results[0].device if results else first
