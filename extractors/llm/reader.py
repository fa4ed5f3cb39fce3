"""From a dialogue's passages to a vector a turn, or to the likelihood of each class's name."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from scmm.extractors.finetuning.tuner import with_adapters
from scmm.extractors.fitted import FrozenStates, Turn
from scmm.extractors.inference import inference
from scmm.extractors.llm.network import Network, Past
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.llm.passages import Passage, PassageCutter
from scmm.extractors.llm.prompt import Prompt
from scmm.extractors.llm.tree import Tree
from scmm.extractors.text.encoders import load_tokenizer, trying

ADAPTERS_FILE = "adapters.safetensors"
# In one pass. Dialogues share a pass for the sake of its header, but attention's work grows with the square.
_TOKENS_ON_CPU, _TOKENS_ON_GPU = 512, 2_048


def tokens_at_once(device: str) -> int:
    return _TOKENS_ON_CPU if device == "cpu" else _TOKENS_ON_GPU


class Scaling(nn.Module):
    """Raw states have a few huge values, which would swamp a head that learns."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) * self.scale  # type: ignore[operator]


class LlmReader(nn.Module):
    """A turn's vector is the mean of its line's states, and then the state at the end of its questions."""

    def __init__(self, folder: Path, options: LlmOptions, device: str) -> None:
        super().__init__()
        self.options, self.device = options, device
        prompt = Prompt(load_tokenizer(folder, options.source), options)
        self.network = Network(folder, options, device)
        self.cutter = PassageCutter(prompt, options.window, self.network.positions, options.is_zero_shot)
        self.header, self.width = len(prompt.header), 2 * self.network.width
        self.scaling = Scaling(self.width).to(device)
        self.frozen: FrozenStates | None = None
        if options.learns:
            self._add_adapters()
        self.eval()

    def forward(self, passages: list[Passage]) -> Tensor:
        """Their turns in order × width."""
        return torch.cat([vectors for vectors, _ in self.with_tokens(passages)])

    def with_tokens(self, passages: list[Passage], past: Past | None = None) -> list[tuple[Tensor, list[Tensor]]]:
        """For each passage, its turns' vectors and each one's states."""
        results = {}
        for numbers, tree in self._packed(passages):
            own = [passages[number] for number in numbers]
            frozen = self._frozen_states(own) if self.frozen else None
            parts = self._unpacked(self.network.states(tree, past, frozen), own)
            for number, passage, states in zip(numbers, own, parts, strict=True):
                results[number] = self._pooled(passage, states)
        return [results[number] for number in range(len(passages))]

    def answers(self, passage: Passage, past: Past | None = None) -> np.ndarray:
        """Turns × the logits of all tasks' classes, from the likelihood of each one's whole name."""
        names = [name for turn in passage.asked for some in turn.names for name in some]
        pairs = [pair for name in names for pair in zip(name.places, name.tokens, strict=True)]
        found = iter(self.network.log_likelihoods(passage.tree, pairs, past))
        totals = np.array([sum(islice(found, len(name.tokens))) for name in names]).reshape(len(passage.asked), -1)
        ends = np.cumsum(list(map(len, self.options.classes.values())))[:-1]
        by_task = zip(self.options.classes, np.split(totals, ends, axis=1), strict=True)
        return np.hstack([_logits(some, task in self.options.multi_label) for task, some in by_task]).astype(np.float32)

    def passages(self, turns: list[Turn], first: int = 0) -> list[Passage]:
        return self.cutter.passages(turns, first)

    def key_of(self, passage: Passage) -> str:
        """Of all that the frozen layers' states depend on, besides their weights."""
        content = repr([passage.tree.tokens, passage.tree.parents, self.options.precision])
        return hashlib.blake2b(content.encode(), digest_size=16).hexdigest()

    def run_frozen(self, passages: list[Passage]) -> list[np.ndarray]:
        """Tokens × width for each."""
        results: dict[int, np.ndarray] = {}
        for numbers, tree in self._packed(passages):
            with inference(self.device):
                parts = self._unpacked(self.network.frozen_states(tree), [passages[number] for number in numbers])
                results.update(zip(numbers, (states.cpu().numpy() for states in parts), strict=True))
        return [results[number] for number in range(len(passages))]

    def train(self, mode: bool = True) -> "LlmReader":
        """Its base has no dropout, so that the states of its frozen layers can be cached."""
        super().train(mode).network.eval()
        return self

    def learned(self) -> nn.Module:
        """The adapters and the scaling, without the base."""
        adapters = (module for name, module in self.network.named_modules() if name.endswith(("lora_A", "lora_B")))
        return nn.ModuleDict({"adapters": nn.ModuleList(adapters), "scaling": self.scaling})

    def _add_adapters(self) -> None:
        network = self.network
        tuned = set(network.top.layers[self.options.frozen_layers : network.depth].modules())
        maps = [
            name for name, one in network.decoder.named_modules() if one in tuned and type(one) in (nn.Linear, Conv1D)
        ]
        with trying(self.options.source):
            with_adapters(network.decoder, self.options.lora_rank, maps)

    def _packed(self, passages: list[Passage]) -> Iterator[tuple[list[int], Tree]]:
        """Their numbers, and the one tree in which they share the header. The longest go first, where they fit."""
        packs: list[tuple[list[int], Tree]] = []
        most = min(tokens_at_once(self.device), self.network.positions)
        for number in sorted(range(len(passages)), key=lambda number: -len(passages[number].tree)):
            own = passages[number].tree
            if pack := next((pack for pack in packs if len(pack[1]) + len(own) - self.header <= most), None):
                pack[1].graft(own, self.header)
            else:
                packs.append(pack := ([], Tree()))
                pack[1].graft(own, 0)
            pack[0].append(number)
        yield from packs

    def _unpacked(self, states: Tensor, passages: Sequence[Passage]) -> list[Tensor]:
        header, *rest = states.split([self.header, *(len(passage.tree) - self.header for passage in passages)])
        return [torch.cat([header, own]) for own in rest]

    def _frozen_states(self, passages: list[Passage]) -> Tensor:
        """Of the tree that they are packed in."""
        assert self.frozen
        keys = list(map(self.key_of, passages))
        found = {key: states[0] for key in keys if (states := self.frozen.get(key))}
        missing = {key: passage for key, passage in zip(keys, passages, strict=True) if key not in found}
        for key, computed in zip(missing, self.run_frozen(list(missing.values())), strict=True):
            self.frozen.put(key, [computed])
            found[key] = computed
        parts = [found[keys[0]][: self.header], *(found[key][self.header :] for key in keys)]
        return torch.from_numpy(np.concatenate(parts))

    def _pooled(self, passage: Passage, states: Tensor) -> tuple[Tensor, list[Tensor]]:
        shares = torch.zeros(len(passage.asked), 2, len(states))
        for own, turn in zip(shares, passage.asked, strict=True):
            own[0, turn.line.start : turn.line.stop], own[1, turn.ends] = 1 / len(turn.line), 1 / len(turn.ends)
        with torch.autocast(states.device.type, enabled=False):
            vectors = self.scaling((shares.to(self.device) @ states).flatten(1))
        return vectors, [states[turn.line.start : turn.line.stop] for turn in passage.asked]


def _logits(likelihoods: np.ndarray, is_multi_label: bool) -> np.ndarray:
    """From logarithms, to those of each name's share. A multi-label task has the odds of each against the rest."""
    shares = likelihoods - np.logaddexp.reduce(likelihoods, axis=1, keepdims=True)
    return shares - np.log(-np.expm1(np.minimum(shares, -1e-12))) if is_multi_label else shares
