"""Cuts a dialogue into windows of tokens, and pools an encoder's states into a vector a turn."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoModel, AutoTokenizer

from scmm.errors import ScmmError
from scmm.extractors.batching import by_length
from scmm.extractors.finetuning.frozen import LayerCut, rounded
from scmm.extractors.fitted import FrozenStates, Turn
from scmm.extractors.inference import inference
from scmm.extractors.pretrained import load_pretrained, load_processor

_OVERLAP = 1 / 3  # of a window, at most, repeats the turns before it


@dataclass
class Window:
    turns: list[list[int]]  # each one's tokens
    repeated: int = 0  # the first so many are only context here, and got their vectors in an earlier window

    @property
    def length(self) -> int:
        return 1 + sum(map(len, self.turns))


def cut_into_windows(turns: list[list[int]], limit: int) -> list[Window]:
    """Where a turn falls depends on no later one, so a live dialogue is cut as a finished one is."""
    windows = [Window([])]
    for tokens in turns:
        if windows[-1].length + len(tokens) > limit:
            kept = Window(list(windows[-1].turns))
            while kept.turns and kept.length > min(limit * _OVERLAP, limit - len(tokens)):
                del kept.turns[0]
            windows.append(Window(kept.turns, len(kept.turns)))
        windows[-1].turns.append(tokens)
    return windows


class DialogueReader(nn.Module):
    """A window reads `[CLS] Ann: Hello. [SEP] Bob: Hi. [SEP]`."""

    def __init__(self, folder: Path, options: Any, device: str) -> None:
        super().__init__()
        self.options, self.device = options, device
        self.encoder = load_pretrained(AutoModel, folder, options.model, unused=("pooler.",)).to(device)
        self.tokenizer = load_processor(AutoTokenizer, folder, options.model)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):  # transformers makes up an empty one
            raise ScmmError(f"{folder} lacks its tokenizer's vocabulary, such as tokenizer.json. Copy it again.")
        if None in (self.tokenizer.cls_token_id, self.tokenizer.sep_token_id, self.tokenizer.mask_token_id):
            raise ScmmError(f"text.finetuned.model is {options.model}, but must be an encoder such as BERT or RoBERTa.")
        config = self.encoder.config
        positions = config.max_position_embeddings - 2 * ("roberta" in config.model_type)  # RoBERTa's start at 2
        self.limit = min(options.window, self.tokenizer.model_max_length, positions // 8 * 8)
        self.width = config.hidden_size
        if options.frozen_layers >= (depth := config.num_hidden_layers):
            raise ScmmError(
                f"text.finetuned.frozen_layers is {options.frozen_layers}, which leaves none of the {depth} to learn."
            )
        self.frozen: FrozenStates | None = None
        self.cut: LayerCut | None = None
        if options.context == "past" and not self._hides_later_turns():
            raise ScmmError(f"{options.model} cannot be kept from later turns. Use BERT or RoBERTa with context: past.")
        if options.cached_layers:
            self.cut = self._checked_cut(options.cached_layers)

    def windows(self, turns: list[Turn]) -> list[Window]:
        lines = [f" {name}: {text}" if name and self.options.speakers else f" {text}" for name, text in turns]
        encoded = self.tokenizer(
            lines, add_special_tokens=False, split_special_tokens=True, truncation=True, max_length=self.limit - 2
        )
        tokens = [[*line, self.tokenizer.sep_token_id] for line in encoded["input_ids"]]
        if self.options.context == "none":
            return [Window([line]) for line in tokens]
        return cut_into_windows(tokens, self.limit)

    def forward(self, windows: list[Window]) -> Tensor:
        """The windows' own turns in order × width: the mean of each one's tokens."""
        return self._means(windows, *self._states(windows))

    def with_tokens(self, windows: list[Window]) -> list[tuple[Tensor, tuple[Tensor, ...]]]:
        """For each window, what `forward` gives, and the tokens that each of those is the mean of. All on the host."""
        owners, states = self._states(windows)
        means, results = self._means(windows, owners, states).cpu(), []
        counts = [len(window.turns) - window.repeated for window in windows]
        for window, own, tokens in zip(windows, means.split(counts), states.float().cpu(), strict=True):
            results.append((own, tokens[1 : window.length].split(list(map(len, window.turns)))[window.repeated :]))
        return results

    def key_of(self, window: Window) -> str:
        """Of all that the frozen layers' states depend on, besides their weights."""
        return hashlib.blake2b(
            repr([window.turns, self.options.context == "past"]).encode(), digest_size=16
        ).hexdigest()

    def run_frozen(self, windows: list[Window]) -> list[np.ndarray]:
        """Tokens × width for each. In float32 and without dropout, so that nothing of the training shapes them."""

        def below(some: list[Window]) -> list[np.ndarray]:
            assert self.cut
            states = rounded(self.cut.below(**self._inputs(some)[1])).cpu().numpy()
            return [own[: window.length] for own, window in zip(states, some, strict=True)]

        was_training = self.encoder.training
        self.encoder.eval()
        with inference(self.device):
            found = by_length(below, windows, lambda window: window.length, self.device)
        self.encoder.train(was_training)
        return found

    def _frozen_states(self, windows: list[Window]) -> list[Tensor]:
        keys = list(map(self.key_of, windows))
        found = {key: states[0] for key in keys if self.frozen and (states := self.frozen.get(key))}
        missing = {key: window for key, window in zip(keys, windows, strict=True) if key not in found}
        for key, computed in zip(missing, self.run_frozen(list(missing.values())), strict=True) if missing else ():
            found[key] = computed
            if self.frozen:
                self.frozen.put(key, [computed])
        return [torch.from_numpy(found[key]) for key in keys]

    def _states(self, windows: list[Window]) -> tuple[Tensor, Tensor]:
        """Each token's turn, or -1 for padding, and its state."""
        owners, inputs = self._inputs(windows)
        if not self.cut:
            return owners, self.encoder(**inputs).last_hidden_state
        lower = [pad(one, (0, 0, 0, owners.shape[1] - len(one))) for one in self._frozen_states(windows)]
        return owners, self.cut.above(torch.stack(lower).to(self.device), **inputs)

    def _inputs(self, windows: list[Window]) -> tuple[Tensor, dict[str, Tensor]]:
        start = [self.tokenizer.cls_token_id]
        ids = _padded([start + [token for turn in one.turns for token in turn] for one in windows], self._padding)
        owners = _padded([[0] + [n for n, turn in enumerate(one.turns) for _ in turn] for one in windows], -1)
        visible = owners >= 0
        if self.options.context == "past":
            visible = (visible[:, None, :] & (owners[:, None, :] <= owners.clamp(min=0)[:, :, None]))[:, None]
            visible = torch.where(visible, 0.0, -1e9)  # some encoders add such a mask to their scores as it is
        return owners, {"input_ids": ids.to(self.device), "attention_mask": visible.to(self.device)}

    def _means(self, windows: list[Window], owners: Tensor, states: Tensor) -> Tensor:
        pooled = []
        for window, turn_numbers, tokens in zip(windows, owners, states, strict=True):
            shares = (turn_numbers[1:] == torch.arange(window.repeated, len(window.turns))[:, None]).float()
            pooled.append((shares / shares.sum(1, keepdim=True)).to(self.device) @ tokens[1:])
        return torch.cat(pooled).float()

    @torch.no_grad()
    def _hides_later_turns(self) -> bool:
        """Some encoders also mix tokens by convolution, or take no mask of this shape."""
        first, second = [self.tokenizer.sep_token_id] * 3, [self.tokenizer.mask_token_id] * 3
        try:
            one, _, other, _ = self([Window([first, first]), Window([first, second])])
        except (RuntimeError, ValueError):
            return False
        return torch.allclose(one, other, atol=1e-4)

    def _checked_cut(self, depth: int) -> LayerCut:
        """Some encoders share their layers, hand on more than states, or let the padding's states through."""
        window = Window([[self.tokenizer.mask_token_id, self.tokenizer.sep_token_id]] * 2)
        owners, inputs = self._inputs([window])
        real = (owners >= 0).to(self.device)
        with suppress(LookupError, RuntimeError, TypeError, ValueError), inference(self.device):
            cut, whole = LayerCut(self.encoder, depth), self.encoder(**inputs).last_hidden_state
            halves = cut.above(cut.below(**inputs) * real[..., None], **inputs)
            if torch.allclose(halves[real], whole[real], atol=1e-4):
                return cut
        raise ScmmError(
            f"The frozen layers of {self.options.model} cannot be run apart from the others. "
            "Set text.finetuned.cache_frozen to false."
        )

    @property
    def _padding(self) -> int:
        return self.tokenizer.pad_token_id or 0


def _padded(lines: list[list[int]], filler: int) -> Tensor:
    """To a multiple of 8, since a CPU's kernels are compiled anew for each shape."""
    length = -(-max(map(len, lines)) // 8) * 8
    return torch.tensor([line + [filler] * (length - len(line)) for line in lines])
