"""Makes any model causal: each utterance is encoded as the last turn of a short dialogue of its own.

No layer can then look ahead or further back than the history, whatever it is, and an online run that keeps
only that history gives the same vectors.
"""

import torch
from torch import Tensor

from scmm.models.contract import Batch, Encoding, Model
from scmm.models.steps import OnDemand


def encode_causally(model: Model, batch: Batch, history: int) -> Encoding:
    """From B × T, through B·T windows of S = history + 1 turns, back to B × T."""
    dialogues, length = batch.valid.shape
    size, turns = min(history + 1, length), torch.arange(length, device=batch.valid.device)
    places, last = turns[:size], turns.clamp(max=size - 1)
    members = (turns - last)[:, None] + places  # T × S
    # A window for padding keeps one turn, since a model may assume that no dialogue is empty.
    valid = ((places <= last[:, None]) & batch.valid[..., None] | (places == 0)).flatten(0, 1)
    windows = Batch(
        {name: values[:, members].flatten(0, 1) * valid[..., None] for name, values in batch.features.items()},
        {name: present[:, members].flatten(0, 1) & valid for name, present in batch.present.items()},
        valid,
        _renumbered(batch.speakers[:, members].flatten(0, 1)) * valid,
        min(batch.speaker_count, size),
        OnDemand(batch.steps, lambda name: batch.steps[name][:, members].flatten(0, 1) * valid[..., None, None]),
        {name: lengths[:, members].flatten(0, 1) * valid for name, lengths in batch.lengths.items()},
    )
    encoding = model(windows)

    def newest(values: Tensor) -> Tensor:
        where = last.repeat(dialogues).view(-1, *[1] * (values.ndim - 1)).expand_as(values[:, :1])
        return values.gather(1, where).view(dialogues, length, *values.shape[2:])

    details = {name: newest(one) if one.shape[:2] == valid.shape else one for name, one in encoding.details.items()}
    return Encoding(newest(encoding.vectors), details)


def _renumbered(speakers: Tensor) -> Tensor:
    """Each window's speakers, from 0 in the order that they first speak."""
    first_turns = (speakers[:, :, None] == speakers[:, None, :]).int().argmax(2)
    places = torch.arange(speakers.shape[1], device=speakers.device)
    is_new = first_turns == places
    return (is_new[:, None, :] & (places < first_turns[:, :, None])).sum(2)
