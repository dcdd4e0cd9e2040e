import math

import pytest
import torch
from torch.distributions import MultivariateNormal

from oodflow.flows.pcf import training
from oodflow.flows.pcf.contours import Contours, exact_twin, probed_twin, walks
from oodflow.flows.pcf.density import PcfDensity
from oodflow.flows.pcf.flow import Flow
from oodflow.runtimes.training import Stage
from parts.pcf.injective import InjectiveFlow


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_flow(width):
    flow = Flow(width, layers=3, hidden=8, bins=4).double()
    with torch.no_grad():
        for parameter in flow.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return flow


def assert_averages_to(draws, expected):
    error = draws.std(0) / math.sqrt(len(draws))
    assert ((draws.mean(0) - expected).abs() < 4 * error).all()
    assert (error < 0.05).all()


def test_the_inverse_the_jacobian_and_the_determinant_agree_with_autograd():
    flow, points = random_flow(3), torch.randn(6, 3).double()
    latents, log_determinant, rows = flow.linearise(points)
    expected = torch.autograd.functional.jacobian(lambda x: flow.encode(x)[0].sum(0), points).transpose(0, 1)
    torch.testing.assert_close(rows, expected)
    torch.testing.assert_close(log_determinant, expected.slogdet().logabsdet, atol=1e-5, rtol=0)
    torch.testing.assert_close(flow.decode(latents), points, atol=1e-4, rtol=0)


def test_on_gaussian_data_a_pcf_finds_the_principal_axes():
    axes, scales = torch.linalg.qr(torch.randn(3, 3)).Q, torch.tensor([3.0, 1.0, 0.4])
    points = torch.randn(20_000, 3) * scales @ axes.T
    flow = Flow(3, layers=1, hidden=4, bins=0)
    flow.start_at(points.mean(0), points.std())
    training.train(flow, training.easing_in(5), points, training.Schedule(500, learning_rate=0.03), Stage())

    columns = Contours.through(flow, points[:500]).jacobians.mean(0).float()
    stretches, order = columns.norm(dim=0).sort(descending=True)
    torch.testing.assert_close(stretches, scales, rtol=0.05, atol=0)
    assert ((columns[:, order] / stretches * axes).sum(0).abs() > 0.995).all()


@pytest.mark.parametrize("width", [2, 5])
def test_the_mutual_information_is_never_negative_and_its_twin_never_positive(width):
    flow, points = random_flow(width), 2 * torch.randn(300, width).double()
    contours, twin = Contours.through(flow, points), exact_twin(flow, points)[2].detach()
    information = contours.mutual_information()
    assert information.min() > -1e-5 and information.mean() > 0.05 and twin.max() < 1e-5
    assert torch.allclose(information, -twin, atol=1e-4) == (width == 2)
    found = contours.log_densities().sum(1) + information
    torch.testing.assert_close(found, flow.log_density(points), atol=1e-4, rtol=0)


def test_the_mutual_information_is_zero_for_polar_coordinates_and_known_for_a_shear():
    latents = torch.rand(20, 2).double() + 0.5
    polar = Contours.of_decoder(lambda z: z[:, :1] * torch.stack([z[:, 1].cos(), z[:, 1].sin()], 1), latents)
    shear = Contours.of_decoder(lambda z: torch.stack([z.sum(1), z[:, 1]], 1), latents)
    assert polar.mutual_information().abs().max() < 1e-12
    assert shear.mutual_information().tolist() == pytest.approx([math.log(2) / 2] * 20)


def test_the_one_probe_penalty_averages_to_the_exact_one():
    flow, points = random_flow(4), torch.randn(3, 4).double()
    draws = probed_twin(flow, points.repeat(4000, 1))[2].view(-1, 3)
    assert_averages_to(draws, exact_twin(flow, points)[2])


@torch.no_grad()
def test_the_injective_loss_exceeds_the_exact_one_by_the_mutual_information():
    model, points = InjectiveFlow(random_flow(5), 3), torch.randn(3, 5).double()
    latents = model.encode(points)
    columns = torch.autograd.functional.jacobian(lambda z: model.decode(z).sum(0), latents).transpose(0, 1)
    exact = torch.linalg.svdvals(columns).log().sum(1) - torch.distributions.Normal(0, 1).log_prob(latents).sum(1)
    torch.testing.assert_close(model.plain_loss(points, gamma=0), exact)

    draws = model.pcf_loss(points.repeat(6000, 1), gamma=0).view(-1, 3)
    assert_averages_to(draws, exact + model.contours(points).mutual_information())
    assert (draws.mean(0) > exact).all()


def test_negligible_contours_count_for_neither_rank_nor_density():
    flow, points = Flow(3), torch.tensor([[1.0, -0.5, 0.0]])
    flow.start_at(torch.zeros(3), torch.tensor([2, 1, 0.01]))
    contours = Contours.through(flow, points)
    assert (contours.rank(0.001).item(), contours.rank(0.01).item(), contours.rank(0.3).item()) == (3, 2, 1)
    expected = torch.distributions.Normal(0, torch.tensor([2.0, 1.0])).log_prob(points[0, :2]).sum()
    assert contours.manifold_log_density(0.01).item() == pytest.approx(expected.item(), abs=1e-4)


def test_walks_come_longest_first():
    found = walks(lambda latents: latents * torch.tensor([1, 3, 2]), torch.zeros(3), steps=3)
    assert found[:, -1].tolist() == [[0, 7.5, 0], [0, 0, 5], [2.5, 0, 0]]


def test_the_discarded_directions_stay_in_the_likelihood():
    axes, scales = torch.linalg.qr(torch.randn(12, 12)).Q, torch.logspace(0.5, -1, 12)
    gaussian = MultivariateNormal(torch.ones(12), axes * scales**2 @ axes.T)
    density, fresh = PcfDensity(12, contours=2, layers=1, hidden=4, bins=0), gaussian.sample((500,))
    density.fit(gaussian.sample((20_000,)), gaussian.sample((500,)), Stage())
    assert (density.log_density(fresh) - gaussian.log_prob(fresh)).abs().mean() < 0.15
    drawn = density.generate(torch.randn(4000, 12))
    assert abs(gaussian.log_prob(drawn).mean() + gaussian.entropy()) < 0.3
