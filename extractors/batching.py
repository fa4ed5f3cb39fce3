"""Runs inputs of about one length together, so that little of a batch is padding."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_STEPS_ON_CPU, _STEPS_ON_GPU = 1_024, 16_384  # in one pass, padding included
_SHORTEST_ON_CPU, _SHORTEST_ON_GPU = 0.85, 0.5  # as a share of the longest in its pass


def by_length(
    run: Callable[[list[Item]], Iterable[Result]], items: Sequence[Item], steps: Callable[[Item], int], device: str
) -> list[Result]:
    """The results in the order of `items`. `run` must mask its padding, so that none depends on the others."""
    most, shortest = (_STEPS_ON_CPU, _SHORTEST_ON_CPU) if device == "cpu" else (_STEPS_ON_GPU, _SHORTEST_ON_GPU)
    lengths, groups = list(map(steps, items)), list[list[int]]()
    for number in sorted(range(len(items)), key=lambda number: -lengths[number]):
        longest = lengths[groups[-1][0]] if groups else most
        if groups and (len(groups[-1]) + 1) * longest <= most and lengths[number] >= shortest * longest:
            groups[-1].append(number)
        else:
            groups.append([number])
    return _in_groups(run, items, groups)


def by_token_count(
    run: Callable[[list[str]], Iterable[Result]], texts: list[str], count: Callable[[str], int]
) -> list[Result]:
    """Without any padding."""
    groups = defaultdict(list)
    for number, text in enumerate(texts):
        groups[count(text)].append(number)
    return _in_groups(run, texts, groups.values())


def _in_groups(
    run: Callable[[list[Item]], Iterable[Result]], items: Sequence[Item], groups: Iterable[list[int]]
) -> list[Result]:
    results: dict[int, Result] = {}
    for group in groups:
        results.update(zip(group, run([items[number] for number in group]), strict=True))
    return [results[number] for number in range(len(items))]


def is_same_but_for_rounding(one: Any, other: Any) -> bool:
    """Of two arrays or two tensors in float32."""
    return one.shape == other.shape and (not len(one) or bool(abs(one - other).max() <= 3e-5 * abs(other).max()))


def padded(sequences: Sequence[Any], device: str) -> tuple[Any, Any]:
    """From arrays or tensors of steps × width to B × steps × width with zeros, and which of its steps are real."""
    import torch

    whole = torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, sequences)), batch_first=True)
    real = torch.arange(whole.shape[1]) < torch.tensor(list(map(len, sequences)))[:, None]
    return whole.to(device), real.to(device)


def attention_bias(real: Any, dtype: Any) -> Any:
    """What hides the padding from a transformers layer. Its eager attention would add a mask of booleans as 0 and 1."""
    return real.to(dtype).log()[:, None, None]


def unpadded(layers: Sequence[Any], real: Any) -> list[Any]:
    """From each layer's B × steps × width to each input's array of steps × all their widths."""
    import torch

    states = torch.cat([layer.float() for layer in layers], dim=-1).cpu().numpy()
    return [own[:length] for own, length in zip(states, real.sum(1).tolist(), strict=True)]
