"""A causal language model of transformers, run on a tree of prompts."""

import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, DynamicCache

from scmm.errors import ScmmError
from scmm.extractors.finetuning.frozen import LayerCut, rounded
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.llm.tree import Tree
from scmm.extractors.pretrained import load_pretrained
from scmm.extractors.text.encoders import position_count, trying

Inputs = dict[str, Any]
_INCOMPATIBLE = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
_ROUNDING = {"float32": 1e-4, "bfloat16": 0.1}  # as a share of a state's length, on average


@dataclass
class Past:
    """The keys and values of the tree that was read last. Those of its trunk, `tokens`, can be used again."""

    tokens: list[int] = field(default_factory=list)
    cache: Any = field(default_factory=DynamicCache)

    def before(self, tokens: list[int]) -> "Past":
        """Cut back to what `tokens` begin with."""
        if not (shared := sum(takewhile(bool, map(eq, self.tokens, tokens)))):
            return Past()
        if spare := self.cache.get_seq_length() - shared:
            self.cache.crop(-spare)
        return Past(tokens[:shared], self.cache)


class Network(nn.Module):
    """It gives what it would for each of a tree's prompts alone. A model that cannot branch reads them so."""

    def __init__(self, folder: Path, options: LlmOptions, device: str) -> None:
        super().__init__()
        self.options, self.device, self.dtype = options, device, getattr(torch, options.precision)
        model = load_pretrained(AutoModelForCausalLM, folder, options.source, dtype=options.precision)
        with trying(options.source), torch.no_grad():
            self.decoder, self.config = model.get_decoder(), model.config.get_text_config()
            self.depth, self.positions = options.depth(self.config.num_hidden_layers), _longest_prompt(self.decoder)
            self.top = LayerCut(self.decoder, self.depth)
            self.cut = LayerCut(self.decoder, options.cached_layers) if options.cached_layers else None
            self.whole = model if options.is_zero_shot else None
            self.reads_last_layer = self.depth == len(self.top.layers)
            del self.top.layers[self.depth + 1 :]  # the next one never runs either, but its input is the result
            self.requires_grad_(False).eval().to(device)
            self.width = self._check_alone()
            self.branches = True
            self.branches = self._can_branch()

    def states(self, tree: Tree, past: Past | None = None, frozen: Tensor | None = None) -> Tensor:
        """Tokens × width at `layer`, with zeros for those in `past`. `frozen` is what `frozen_states` gave."""

        def read(inputs: Inputs, places: Sequence[int]) -> Tensor:
            if not self.cut:
                return self._read(inputs)
            lower = self._lower(inputs) if frozen is None else frozen[places]
            with self.cut.starting_from(lower[None].to(self.device, self.dtype)):
                return self._read(inputs)

        return self._gathered(tree, past, read)

    def frozen_states(self, tree: Tree) -> Tensor:
        return self._gathered(tree, None, lambda inputs, _: self._lower(inputs))

    def log_likelihoods(self, tree: Tree, pairs: list[tuple[int, int]], past: Past | None = None) -> list[float]:
        """For each place and token, of that token after that place. No other place gets logits."""
        assert self.whole
        found: dict[tuple[int, int], float] = {}
        for inputs, places in self._passes(tree, past):
            numbers = {place: number for number, place in enumerate(places)}
            if not (own := [pair for pair in pairs if pair[0] in numbers]):
                continue
            rows = {place: row for row, place in enumerate(dict.fromkeys(place for place, _ in own))}
            select = partial(_select, [numbers[place] for place in rows])
            with self.whole.get_output_embeddings().register_forward_pre_hook(select):
                scores = self.whole(**inputs).logits[0].log_softmax(-1, dtype=torch.float32)
            chosen = scores[[rows[place] for place, _ in own], [token for _, token in own]]
            found.update(zip(own, chosen.tolist(), strict=True))
        return [found[pair] for pair in pairs]

    def checkpoint_activations(self) -> None:
        """A layer then keeps only its input for the backward pass, and runs again in it."""
        for layer in self.top.layers[self.options.frozen_layers : self.depth]:
            layer.forward = partial(_checkpointed, weakref.ref(layer))

    def _read(self, inputs: Inputs) -> Tensor:
        return (self.decoder(**inputs).last_hidden_state if self.reads_last_layer else self.top.below(**inputs))[0]

    def _lower(self, inputs: Inputs) -> Tensor:
        assert self.cut
        return rounded(self.cut.below(**inputs)[0].float())

    def _gathered(self, tree: Tree, past: Past | None, read: Callable[[Inputs, Sequence[int]], Tensor]) -> Tensor:
        states = torch.zeros(len(tree), self.width, device=self.device)
        for inputs, places in self._passes(tree, past):
            states[places] = read(inputs, places).float()
        return states

    def _passes(self, tree: Tree, past: Past | None) -> Iterator[tuple[Inputs, list[int]]]:
        if not self.branches:
            yield from ((self._plain([tree.tokens[place] for place in places]), places) for places in tree.prompts())
            return
        first = len(past.tokens) if past else 0
        positions = torch.tensor(tree.positions, device=self.device)
        visible = torch.from_numpy(tree.visible(first)).to(self.device)
        inputs = self._plain(tree.tokens[first:])
        inputs |= {"position_ids": positions[None, first:], "attention_mask": self._masks(visible, positions)}
        if past:
            name = "cache" if "cache" in inspect.signature(self.decoder.forward).parameters else "past_key_values"
            inputs |= {name: past.cache, "use_cache": True}
        yield inputs, list(range(first, len(tree)))

    def _plain(self, tokens: list[int]) -> Inputs:
        return {"input_ids": torch.tensor([tokens], device=self.device), "use_cache": False}

    def _masks(self, visible: Tensor, positions: Tensor) -> Tensor | dict[str, Tensor]:
        """transformers uses a mask of ours as it is, so it must also have the model's own sliding window."""

        def bias(seen: Tensor) -> Tensor:
            hidden = torch.finfo(self.dtype).min
            return torch.zeros_like(seen, dtype=self.dtype).masked_fill_(~seen, hidden)[None, None]

        kinds = getattr(self.config, "layer_types", None)
        if not (reach := getattr(self.config, "sliding_window", None)) or (kinds and "sliding_attention" not in kinds):
            return bias(visible)
        near = bias(visible & (positions > positions[-len(visible) :, None] - reach))
        return {"full_attention": bias(visible), "sliding_attention": near} if kinds else near

    def _check_alone(self) -> int:
        """That no token sees a later one, and that the frozen layers can run apart. It returns the width."""
        inputs = self._plain(self._probe(0, 8))
        whole, other = self._read(inputs), self._read(self._plain(self._probe(0, 4) + self._probe(20, 4)))
        if not self._is_same(whole[:4], other[:4]):
            raise ScmmError(f"text.llm.model is {self.options.source}, which reads ahead. Choose a causal model.")
        if not self.cut:
            return whole.shape[1]
        with suppress(*_INCOMPATIBLE), self.cut.starting_from(self.cut.below(**inputs)):
            if self._is_same(self._read(inputs), whole):
                return whole.shape[1]
        raise ScmmError(
            f"The frozen layers of {self.options.source} cannot be run apart. Set text.llm.frozen_layers to 0."
        )

    def _can_branch(self) -> bool:
        """Not if it is recurrent, counts distances by place (ALiBi, GPT-Neo), or takes no mask of this shape."""
        kinds = set(getattr(self.config, "layer_types", None) or ())
        if kinds - {"full_attention", "sliding_attention"} or hasattr(self.config, "window_size"):
            return False
        reach = getattr(self.config, "sliding_window", None)
        tree = Tree()
        fork = tree.grow(self._probe(0, 3), -1)
        tree.grow(self._probe(3, 6), fork)
        tree.grow(self._probe(9, 5), fork)

        def read(some: Tree, past: Past | None = None) -> Tensor:
            return self._gathered(some, past, lambda inputs, _: self._read(inputs))[-5:]

        # So that these few tokens pass the sliding window.
        with suppress(*_INCOMPATIBLE), patch.object(self.config, "sliding_window", reach and 4, create=True):
            alone = self._read(self._plain(self._probe(0, 3) + self._probe(9, 5)))[-5:]
            together = read(tree, past := Past())
            stretched = read(Tree(tree.tokens, tree.parents, [position * 2 % 13 for position in tree.positions]))
            continued = read(tree, Past(tree.tokens, past.cache).before(tree.tokens[:3]))
            uses_positions = not torch.equal(stretched, read(tree))
            return uses_positions and self._is_same(together, alone) and self._is_same(continued, alone)
        return False

    def _probe(self, first: int, count: int) -> list[int]:
        """Arbitrary tokens, past the special ones that most vocabularies start with."""
        return [(300 + 37 * number) % self.config.vocab_size for number in range(first, first + count)]

    def _is_same(self, one: Tensor, other: Tensor) -> bool:
        one, other = one.float(), other.float()
        shares = (one - other).norm(dim=-1) / other.norm(dim=-1).clamp(min=1e-30)
        return bool(shares.mean() <= _ROUNDING[self.options.precision])


def _checkpointed(reference: Callable[[], Any], *given: Any, **named: Any) -> Any:
    """The reference is weak, since a cycle would keep the layer in memory until the garbage collector runs."""
    layer = reference()
    return checkpoint(partial(type(layer).forward, layer, **named), *given, use_reentrant=False)


def _select(numbers: list[int], _: nn.Module, given: tuple[Tensor]) -> Tensor:
    return given[0][:, numbers]


def _longest_prompt(decoder: Any) -> float:
    """Past its first length, LongRoPE turns every position otherwise, so a later turn would change an earlier one."""
    rope = getattr(decoder.config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else position_count(decoder)
