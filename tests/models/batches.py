import torch

from scmm.models.catalog import MODELS
from scmm.models.contract import Batch, Widths
from scmm.models.steps import step_mask
from scmm.pipeline.config.model_choice import ModelChoice

WIDTHS = {"text": 7, "audio": 6, "video": 5}
STEP_WIDTH = 4


def build(name, widths=WIDTHS, **options):
    torch.manual_seed(0)
    choice = ModelChoice(name, MODELS[name].options(**options))
    return choice.kind(choice.options, Widths(widths, dict.fromkeys(widths, STEP_WIDTH)))


def make_batch(speakers, widths=WIDTHS, seed=0):
    """Random features for dialogues given as their speakers' numbers, such as [[0, 1, 0], [0]]."""
    random = torch.Generator().manual_seed(seed)
    turns = max(map(len, speakers))
    valid = torch.tensor([[turn < len(one) for turn in range(turns)] for one in speakers])
    lengths = {
        name: torch.randint(1, 6, valid.shape, generator=torch.Generator().manual_seed(width)) * valid
        for name, width in widths.items()
    }
    return Batch(
        features={
            name: torch.randn(*valid.shape, width, generator=random) * valid[..., None]
            for name, width in widths.items()
        },
        present={name: valid.clone() for name in widths},
        valid=valid,
        speakers=torch.tensor([one + [0] * (turns - len(one)) for one in speakers]),
        speaker_count=max(map(max, speakers)) + 1,
        steps={
            name: torch.randn(*valid.shape, 5, STEP_WIDTH, generator=random) * step_mask(lengths[name], 5)[..., None]
            for name in widths
        },
        lengths=lengths,
    )


def remove(batch, modality, *where):
    batch.features[modality][where] = 0
    batch.present[modality][where] = False
    batch.steps[modality][where] = batch.lengths[modality][where] = 0


def inputs_of(name, batch):
    """What this model reads, by modality."""
    return batch.steps if MODELS[name].needs_steps else batch.features


def alone(batch, dialogue):
    """One dialogue of a batch, without its padding."""
    where = (slice(dialogue, dialogue + 1), slice(int(batch.valid[dialogue].sum())))
    return Batch(
        {name: values[where] for name, values in batch.features.items()},
        {name: values[where] for name, values in batch.present.items()},
        batch.valid[where],
        batch.speakers[where],
        int(batch.speakers[where].max()) + 1,
        {name: values[where][:, :, : max(1, batch.lengths[name][where].max())] for name, values in batch.steps.items()},
        {name: values[where] for name, values in batch.lengths.items()},
    )


def cyclic_labels(batch, classes=3):
    return torch.where(batch.valid, torch.arange(batch.valid.numel()).view_as(batch.valid) % classes, -1)


def own_loss(model, batch, encoding):
    return sum(model.loss_terms(batch, encoding, cyclic_labels(batch)).values())
