"""The reference implementation of the CTC loss. Class 0 is the blank."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


def frames_needed(labels: np.ndarray) -> int:
    """Return the fewest frames that CTC needs: one for each label, and a blank between repeats."""
    return len(labels) + int((labels[1:] == labels[:-1]).sum())


def ctc_loss(logits: Sequence[Tensor], labels: Sequence[np.ndarray]) -> Tensor:
    """Return -log p(labels | logits) in nats, summed over the utterances."""
    log_probabilities = pad_sequence(list(logits)).log_softmax(dim=2)
    targets = torch.from_numpy(np.concatenate(labels)).long()
    return functional.ctc_loss(
        log_probabilities,
        targets.to(log_probabilities.device, non_blocking=True),
        torch.tensor([len(utterance) for utterance in logits]),
        torch.tensor([len(sequence) for sequence in labels]),
        reduction="sum",
    )
