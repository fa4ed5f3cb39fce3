"""Each kind's loss, against PyTorch's and torchvision's own."""

import math

import pytest
import torch
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from scmm.models.task_heads import ClassHead, ContinuousHead, MultiLabelHead

NAN = math.nan


@pytest.fixture
def logits():
    return torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))


def test_eq_11_is_the_mean_over_labelled_utterances():
    logits, head = torch.tensor([[[0.5, 0.5], [0.2, 0.8], [0.9, 0.1]]]).log(), ClassHead(1, 2)
    labels = torch.tensor([[0, 1, -1]])
    assert head.loss(logits, labels).item() == pytest.approx(-math.log(0.5 * 0.8) / 2)
    assert head.loss(logits, torch.full((1, 3), -1)).item() == 0
    head.fit(torch.tensor([0, 1, 1, 1]), class_weighting=1)
    assert head.loss(logits, labels).item() == pytest.approx(-(3 * math.log(0.5) + math.log(0.8)) / 4)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_weighted_and_smoothed_loss_is_torchs(logits, smoothing):
    labels, head = torch.tensor([[0, 3, -1], [1, 1, 2]]), ClassHead(1, 4)
    head.fit(torch.tensor([0, 0, 0, 0, 1, 1, 2, 3]), class_weighting=1)
    expected = functional.cross_entropy(
        logits.flatten(0, 1), labels.flatten(), torch.tensor([2.0, 4, 8, 8]), ignore_index=-1, label_smoothing=smoothing
    )
    torch.testing.assert_close(head.loss(logits, labels, smoothing), expected)


def test_focal_loss_by_hand_and_with_a_finite_gradient_at_certainty():
    logits = torch.tensor([[0.25, 0.75], [1, 1e-30]]).log().requires_grad_()
    loss = ClassHead(1, 2).loss(logits, torch.tensor([1, 0]), gamma=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(-0.5 * math.log(0.75) / 2) and logits.grad.isfinite().all()


def test_the_multi_label_loss_is_torchs_and_torchvisions(logits):
    labels, head = (
        torch.tensor([[[1, 0, 0, 1], [0] * 4, [NAN] * 4], [[0, 1, 0, 0], [1, 1, 1, 0], [NAN] * 4]]),
        MultiLabelHead(1, 4),
    )
    known = (logits[:, :2], labels[:, :2])
    torch.testing.assert_close(head.loss(logits, labels, gamma=2), sigmoid_focal_loss(*known, -1, 2, "mean"))
    head.fit(labels[:, :2].flatten(0, 1), class_weighting=1)
    expected = functional.binary_cross_entropy_with_logits(
        known[0], 0.05 + 0.9 * known[1], pos_weight=torch.tensor([1.0, 1, 3, 3])
    )
    torch.testing.assert_close(head.loss(logits, labels, smoothing=0.1), expected)


def test_the_continuous_loss_is_the_squared_error_in_trains_variance():
    head, answers = ContinuousHead(1), torch.tensor([[110.0], [70], [5]], requires_grad=True)
    head.fit(torch.tensor([80.0, 120]), class_weighting=0)
    loss = head.loss(answers, torch.tensor([100, 100, NAN]))
    loss.backward()
    assert loss.item() == pytest.approx((10**2 + 30**2) / 2 / 20**2) and answers.grad[2] == 0
    assert head(torch.zeros(1)).item() == pytest.approx(100 + 20 * head.bias.item())


def test_a_groups_bias_takes_the_common_answer_to_its_own():
    """Ten rows of each group, and ten ordinary ones: 0.9 becomes 0.7, where the mean of all is 0.5."""
    labels, groups = torch.tensor([1] * 9 + [0] * 10 + [1]), torch.arange(20) // 10
    torch.testing.assert_close(ClassHead(1, 2).group_biases(labels, groups).softmax(1)[:, 1], torch.tensor([0.7, 0.3]))
    found = MultiLabelHead(1, 1).group_biases(labels[:, None].float(), groups)
    torch.testing.assert_close(found.sigmoid(), torch.tensor([[0.7], [0.3]]))
    torch.testing.assert_close(ContinuousHead(1).group_biases(labels.float(), groups), torch.tensor([[0.2], [-0.2]]))


@pytest.mark.parametrize(
    ("head", "labels"),
    [
        (ClassHead(3, 3), torch.tensor([0, 0, 0, 0, 1, 1, 2])),
        (MultiLabelHead(3, 2), torch.tensor([[1.0, 0], [1, 0], [1, 1], [0, 0]])),
        (ContinuousHead(3), torch.tensor([1.0, 2, 6])),
    ],
)
def test_a_head_at_its_prior_has_the_least_loss_that_features_do_not_lower(head, labels):
    head.fit(labels, class_weighting=0.8)
    head.start_at_prior(labels)
    head.loss(head(torch.randn(len(labels), 3)), labels).backward()
    assert head.bias.grad.abs().max() < 1e-6
