"""`posterior.blocks`, against a posterior over a network that has only those blocks."""

import pytest
import torch
from torch import nn

from vinn_cli.networks.layout import Layout
from vinn_cli.utils.errors import UserError
from vinn_cli.variational import GaussPrior, Noise, Posterior, PostHocPosterior, Variational
from vinn_cli.variational.pairing import PRIORS, build_posterior

WHOLE = Layout({"first": (3, 4), "output.weight": (2, 3), "middle": (5,), "output.bias": (2,)})
CHOSEN = Layout({"output.weight": (2, 3), "output.bias": (2,)})
INSIDE = torch.tensor([False] * 12 + [True] * 6 + [False] * 5 + [True] * 2)


def seeded():
    return Noise(torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("name", "prior"), [("gauss", "gauss"), ("dropout", "gauss"), ("spike_slab", "spike_slab")]
)
@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_chosen_blocks_behave_as_a_network_of_their_own(name, prior, is_pruned):
    weights, slope = torch.randn(2, WHOLE.size)
    ours = build_posterior(name, weights, WHOLE, PRIORS[prior](), blocks="output.*")
    alone = build_posterior(name, weights[INSIDE], CHOSEN, PRIORS[prior]())
    keep = torch.arange(WHOLE.size) % 3 >= is_pruned
    draws = []
    for posterior, part in ((ours, slice(None)), (alone, INSIDE)):
        posterior.centre_on(weights[part])
        posterior.prune(keep[part])
        posterior.refit_prior()
        draws.append(drawn := posterior.drawn_weights(seeded()))
        (drawn @ slope[part] + posterior.complexity(drawn)).backward()
    assert torch.equal(draws[0][INSIDE], draws[1])
    assert torch.equal(draws[0][~INSIDE], (weights * keep)[~INSIDE])
    assert ours.complexity(draws[0]) == alone.complexity(draws[1])
    torch.testing.assert_close(ours.mean.grad[INSIDE], alone.mean.grad)
    assert torch.equal(ours.mean.grad[~INSIDE], (slope * keep)[~INSIDE])  # they cost nothing
    for one, other in zip([*ours.parameters()][1:], [*alone.parameters()][1:], strict=True):
        assert torch.equal(one.grad, other.grad)
    assert not ours.sigma()[~INSIDE].any() and not ours.has_description_length
    assert torch.equal(ours.survivors_at(0.5)[INSIDE], alone.survivors_at(0.5))


def test_a_pattern_that_matches_nothing_is_named_beside_the_blocks():
    with pytest.raises(UserError, match=r"matches outptu\.\*; the blocks: first, output\.weight"):
        WHOLE.mask(["first", "outptu.*"])


def test_blocks_null_means_every_block():
    assert WHOLE.mask(None).tolist() == [True] * WHOLE.size


def test_variational_limits_its_noise_and_keeps_its_state():
    network, inputs = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(5, 3)
    model = Variational(network, prior=GaussPrior(0, 1), init_sigma=0.5, blocks="2.*")
    means = nn.utils.parameters_to_vector(network[2].parameters()).detach()
    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(normal(means, 0.5), normal(0, 1)).sum()
    assert model.complexity().item() == pytest.approx(divergence.item(), rel=1e-5)
    assert not torch.equal(model(inputs), model(inputs))
    (model(inputs).sum() + model.complexity()).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    assert model.prune(1e9) == 16  # the first layer's, which have no sigma
    again = Variational(network, prior=GaussPrior(0, 1), blocks="2.*")
    again.load_state_dict(model.state_dict())
    assert not again(inputs).any() and again.complexity() == 0


def test_a_class_knows_the_layout_and_may_take_blocks_itself():
    class Knowing(Posterior):
        def __init__(self, weights, prior, blocks):
            super().__init__(weights, prior)
            self.seen = blocks, self.layout.shapes

    model = Variational(nn.Linear(3, 2), Knowing, blocks=7)
    assert model._posterior.seen == (7, {"weight": (2, 3), "bias": (2,)})
    with pytest.raises(ValueError, match="use `vinn train`"):
        Variational(nn.Linear(3, 2), PostHocPosterior)
