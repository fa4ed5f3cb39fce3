"""Makes any model causal: each utterance is encoded as the last turn of a short dialogue of its own.

No layer can then look ahead or further back than the history, whatever it is, and an online run that keeps
only that history gives the same vectors.
"""

from typing import Any

import torch
from torch import Tensor

from scmm.models.contract import Batch, Encoding, Model
from scmm.models.raw import raw_fields, without_absent
from scmm.models.steps import OnDemand


def encode_causally(model: Model, batch: Batch, history: int) -> Encoding:
    """From B × T, through B·T windows of S = history + 1 turns, back to B × T."""
    dialogues, length = batch.valid.shape
    size, turns = min(history + 1, length), torch.arange(length, device=batch.valid.device)
    places, last = turns[:size], turns.clamp(max=size - 1)
    # A window for padding has the dialogue's first turn alone, since a model may assume that no dialogue is empty.
    valid = ((places <= last[:, None]) & batch.valid[..., None] | (places == 0)).flatten(0, 1)
    firsts = torch.arange(0, dialogues * length, length, device=turns.device)[:, None, None]
    members = (firsts + ((turns - last)[:, None] + places) * batch.valid[..., None]).flatten(0, 1)  # B·T × S, of B·T

    def windowed(values: Tensor) -> Tensor:
        return values.flatten(0, 1)[members]

    def windowed_raw(_: str, lines: list[list[Any]]) -> list[list[Any]]:
        return [[lines[turn // length][turn % length] for turn in window] for window in members.tolist()]

    windows = Batch(
        {name: windowed(values) * valid[..., None] for name, values in batch.features.items()},
        {name: windowed(present) & valid for name, present in batch.present.items()},
        valid,
        _renumbered(windowed(batch.speakers)) * valid,
        min(batch.speaker_count, size),
        OnDemand(batch.steps, lambda name: windowed(batch.steps[name]) * valid[..., None, None]),
        {name: windowed(lengths) * valid for name, lengths in batch.lengths.items()},
        rows=windowed(batch.rows).masked_fill_(~valid, -1) if batch.rows.numel() else batch.rows,
        **raw_fields(batch, windowed_raw),
    )
    encoding = model(without_absent(windows))

    def newest(values: Tensor) -> Tensor:
        where = last.repeat(dialogues).view(-1, *[1] * (values.ndim - 1)).expand_as(values[:, :1])
        return values.gather(1, where).view(dialogues, length, *values.shape[2:])

    by_turn = {
        name: newest(one)
        for name, one in encoding.details.items()
        if isinstance(one, Tensor) and one.shape[:2] == valid.shape
    }
    return Encoding(newest(encoding.vectors), encoding.details | by_turn)


def _renumbered(speakers: Tensor) -> Tensor:
    """Each window's speakers, from 0 in the order that they first speak."""
    first_turns = (speakers[:, :, None] == speakers[:, None, :]).int().argmax(2)
    places = torch.arange(speakers.shape[1], device=speakers.device)
    is_new = first_turns == places
    return (is_new[:, None, :] & (places < first_turns[:, :, None])).sum(2)
