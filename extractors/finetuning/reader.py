"""Pools an encoder's states of a dialogue's windows into a vector a turn."""

import hashlib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoModel

from scmm.errors import ScmmError
from scmm.extractors.batching import by_length, is_same_but_for_rounding
from scmm.extractors.finetuning.frozen import LayerCut, rounded
from scmm.extractors.finetuning.windows import Window, WindowCutter, load_encoder_tokenizer
from scmm.extractors.fitted import FrozenStates, Turn
from scmm.extractors.inference import inference
from scmm.extractors.pretrained import load_pretrained
from scmm.extractors.text.encoders import trying

_HIDDEN = -1e9  # in an attention mask, which some encoders add to their scores as it is


class DialogueReader(nn.Module):
    def __init__(self, folder: Path, options: Any, device: str) -> None:
        super().__init__()
        self.options, self.device = options, device
        self.tokenizer = load_encoder_tokenizer(folder, options.source)
        self.encoder = load_pretrained(AutoModel, folder, options.source, unused=("pooler.",)).to(device)
        self.cutter = WindowCutter(self.encoder, self.tokenizer, options)
        with trying(options.source):
            self.width, depth = self.encoder.config.hidden_size, self.encoder.config.num_hidden_layers
            self.pads = self._masks_padding() or options.always_pad or options.context == "past"
            if not self.pads:  # a model that pools its tokens may need more than a short turn has
                self._alone(Window([[self.tokenizer.mask_token_id, self.tokenizer.sep_token_id]]))
        if options.frozen_layers >= depth:
            raise ScmmError(
                f"text.finetuned.frozen_layers is {options.frozen_layers}, which leaves none of the {depth} to learn."
            )
        self.frozen: FrozenStates | None = None
        self.cut: LayerCut | None = None
        self.slides = options.context == "past" and options.sliding_window and _keep_sliding_windows(self.encoder)
        if options.context == "past" and not self._hides_later_turns():
            raise ScmmError(
                f"{options.source} cannot be kept from later turns. Use BERT or RoBERTa with context: past."
            )
        if options.cached_layers:
            self.cut = self._checked_cut(options.cached_layers)

    def windows(self, turns: list[Turn]) -> list[Window]:
        return self.cutter.windows(turns)

    def forward(self, windows: list[Window]) -> Tensor:
        """The windows' own turns in order × width: the mean of each one's tokens."""
        if self.training:  # so that a long turn takes no more memory than a window
            windows = [one.parts[int(torch.randint(len(one.parts), ()))] if one.parts else one for one in windows]
        if any(window.parts for window in windows):
            return torch.cat([means for means, _ in self.with_tokens(windows)]).to(self.device)
        return self._turn_vectors(windows)

    def with_tokens(self, windows: list[Window]) -> list[tuple[Tensor, tuple[Tensor, ...]]]:
        """For each window, what `forward` gives, and the tokens that each of those is the mean of. All on the host."""
        parts = [part for window in windows for part in window.read_as]
        read = iter(by_length(self._in_one_pass, parts, lambda part: part.length, self.device))
        results: list[tuple[Tensor, tuple[Tensor, ...]]] = []
        for window in windows:
            if window.parts:
                tokens = torch.cat([own for _, (own,) in islice(read, len(window.parts))])
                results.append((tokens.mean(0, keepdim=True), (tokens,)))
            else:
                results.append(next(read))
        return results

    def _in_one_pass(self, windows: list[Window]) -> list[Any]:
        owners, states = self._states(windows)
        means, results = self._means(windows, owners, states).cpu(), []
        counts = [len(window.turns) - window.repeated for window in windows]
        for window, own, tokens in zip(windows, means.split(counts), states.float().cpu(), strict=True):
            results.append((own, tokens[1 : window.length].split(list(map(len, window.turns)))[window.repeated :]))
        return results

    def key_of(self, window: Window) -> str:
        """Of all that the frozen layers' states depend on, besides their weights."""
        masks = [self.options.context == "past", *["sliding"] * self.slides]
        return hashlib.blake2b(repr([window.turns, *masks]).encode(), digest_size=16).hexdigest()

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
        if not self.cut and not self.pads:
            alone = [pad(self._alone(window), (0, 0, 0, owners.shape[1] - window.length)) for window in windows]
            return owners, torch.stack(alone)
        if not self.cut:
            return owners, self.encoder(**inputs).last_hidden_state
        lower = [pad(one, (0, 0, 0, owners.shape[1] - len(one))) for one in self._frozen_states(windows)]
        return owners, self.cut.above(torch.stack(lower).to(self.device), **inputs)

    def _alone(self, window: Window) -> Tensor:
        """Its states with neither padding nor a mask."""
        ids = torch.tensor([self._ids(window)], device=self.device)
        return self.encoder(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state[0]

    def _ids(self, window: Window) -> list[int]:
        return [self.tokenizer.cls_token_id, *(token for turn in window.turns for token in turn)]

    def _inputs(self, windows: list[Window]) -> tuple[Tensor, dict[str, Tensor]]:
        ids = _padded(list(map(self._ids, windows)), self._padding)
        owners = _padded([[0] + [n for n, turn in enumerate(one.turns) for _ in turn] for one in windows], -1)
        visible = owners >= 0
        mask = visible.long()
        if self.options.context == "past":
            visible = (visible[:, None, :] & (owners[:, None, :] <= owners.clamp(min=0)[:, :, None]))[:, None]
            mask = torch.where(visible, 0.0, _HIDDEN)
        return owners, {"input_ids": ids.to(self.device), "attention_mask": mask.to(self.device)}

    def _means(self, windows: list[Window], owners: Tensor, states: Tensor) -> Tensor:
        pooled = []
        for window, turn_numbers, tokens in zip(windows, owners, states, strict=True):
            shares = (turn_numbers[1:] == torch.arange(window.repeated, len(window.turns))[:, None]).float()
            pooled.append((shares / shares.sum(1, keepdim=True)).to(self.device) @ tokens[1:])
        return torch.cat(pooled).float()

    @torch.no_grad()
    def _masks_padding(self) -> bool:
        """Some encoders mix it into a text, such as ConvBERT by convolution."""
        window = Window([[self.tokenizer.mask_token_id] * 3 + [self.tokenizer.sep_token_id]])
        ids = _padded([self._ids(window)], self._padding).to(self.device)
        real = torch.arange(ids.shape[1], device=self.device)[None] < window.length
        padded = self.encoder(input_ids=ids, attention_mask=real.long()).last_hidden_state
        return is_same_but_for_rounding(padded[real], self._alone(window))

    @torch.no_grad()
    def _hides_later_turns(self) -> bool:
        """And nothing else. Some encoders also mix tokens by convolution, or take no mask of this shape."""
        first, second = [self.tokenizer.sep_token_id] * 3, [self.tokenizer.mask_token_id] * 3
        single = Window([self._probe(1)])
        try:
            one, _, other, _ = self._turn_vectors([Window([first, first]), Window([first, second])])
            masked = self.encoder(**self._inputs([single])[1]).last_hidden_state[0, : single.length]
        except (AssertionError, IndexError, RuntimeError, ValueError):
            return False
        is_own = not self.options.sliding_window or torch.allclose(masked, self._alone(single), atol=1e-2)
        return is_own and torch.allclose(one, other, atol=1e-4)

    def _turn_vectors(self, windows: list[Window]) -> Tensor:
        return self._means(windows, *self._states(windows))

    def _probe(self, turns: int) -> list[int]:
        """A turn's tokens. So many such turns reach past a sliding window, if they can."""
        reach = getattr(self.encoder.config, "sliding_window", None) or 0
        return [self.tokenizer.mask_token_id, self.tokenizer.sep_token_id] * (
            min(reach + 4, self.cutter.room) // (2 * turns)
        )

    def _checked_cut(self, depth: int) -> LayerCut:
        """Some encoders share their layers, hand on more than states, or let the padding's states through."""
        window = Window([self._probe(2)] * 2)
        owners, inputs = self._inputs([window])
        real = (owners >= 0).to(self.device)
        with suppress(LookupError, RuntimeError, TypeError, ValueError), inference(self.device):
            cut, whole = LayerCut(self.encoder, depth), self.encoder(**inputs).last_hidden_state
            halves = cut.above(cut.below(**inputs) * real[..., None], **inputs)
            if torch.allclose(halves[real], whole[real], atol=1e-4):
                return cut
        raise ScmmError(
            f"The frozen layers of {self.options.source} cannot be run apart from the others. "
            "Set text.finetuned.cache_frozen to false."
        )

    @property
    def _padding(self) -> int:
        return self.tokenizer.pad_token_id or 0


def _keep_sliding_windows(encoder: Any) -> bool:
    """transformers gives a mask of our own to every layer, in place of their windows. False if none has one."""

    def narrow(attention: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if (mask := named.get("attention_mask")) is None or not mask.is_floating_point():
            return None
        places = torch.arange(mask.shape[-1], device=mask.device)
        distances = (places[:, None] - places).abs()
        mask = mask.masked_fill(distances >= attention.sliding_window, _HIDDEN)
        return given, named | {"attention_mask": mask.masked_fill(distances == 0, 0)}  # or padding might see nothing

    sliding = [module for module in encoder.modules() if isinstance(getattr(module, "sliding_window", None), int)]
    for module in sliding:
        module.register_forward_pre_hook(narrow, with_kwargs=True)
    return bool(sliding)


def _padded(lines: list[list[int]], filler: int) -> Tensor:
    """To a multiple of 8, since a CPU's kernels are compiled anew for each shape."""
    length = -(-max(map(len, lines)) // 8) * 8
    return torch.tensor([line + [filler] * (length - len(line)) for line in lines])
