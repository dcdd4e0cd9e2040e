import logging
import math

import pytest
import torch
from torch import nn

from oodflow import Detector
from oodflow.flows.paper import hutchinson, straight_path
from oodflow.flows.paper.density import PaperDensity
from oodflow.flows.paper.networks import SkipNetwork, new_field
from oodflow.flows.whitening import standard_normal_log_density
from oodflow.runtimes.training import Stage
from support.pictures import scenes

GRID = torch.linspace(1, 0, 21).double()


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_path_runs_from_noise_to_data_at_its_stated_velocity():
    noise, data = torch.randn(2, 5, 3).double()
    (start, velocity), (end, _) = (straight_path.path(noise, data, torch.tensor(time).double()) for time in (0, 1))
    torch.testing.assert_close(start, noise)
    torch.testing.assert_close(end, data + straight_path.SIGMA_MIN * noise)
    torch.testing.assert_close(velocity, end - start)


def test_hutchinsons_likelihood_averages_to_the_exact_one():
    field, point = SkipNetwork(3, 16).double(), torch.randn(1, 3).double()
    for parameter in field.parameters():
        nn.init.normal_(parameter, std=0.3)

    def to_noise(points):
        for time in torch.arange(1, 0, -0.01).double():
            points = points - 0.01 * field(time - 0.005, points - 0.005 * field(time, points))
        return points

    jacobian = torch.autograd.functional.jacobian(to_noise, point).reshape(3, 3)
    exact = standard_normal_log_density(to_noise(point)) + jacobian.slogdet().logabsdet
    every_probe = torch.cartesian_prod(*[torch.tensor([-1, 1]).double()] * 3)
    estimates = hutchinson.log_likelihood(field, point.expand(8, 3), every_probe, GRID)
    assert estimates.std() > 0.02
    assert estimates.mean().item() == pytest.approx(exact.item(), abs=1e-3)


@pytest.mark.slow
def test_the_recipe_learns_a_gaussians_density_and_samples_it():
    gaussian = torch.distributions.Normal(torch.tensor([4.0, -2]), torch.tensor([3.0, 1]))
    density = PaperDensity([2], straight_path.Hyperparameters(256, 40, 3e-3, 32))
    density.fit(gaussian.sample((8000,)), gaussian.sample((100,)), Stage())
    fresh, sampled = gaussian.sample((200,)), density.generate(torch.randn(4000, 2))
    assert (density.log_density(fresh) - gaussian.log_prob(fresh).sum(1)).abs().mean() < 0.15
    torch.testing.assert_close(sampled.mean(0), gaussian.mean, atol=0.25, rtol=0)
    torch.testing.assert_close(sampled.std(0), gaussian.stddev, atol=0, rtol=0.1)


@pytest.mark.parametrize("shape", [[1, 28, 28], [3, 32, 32], [4, 28, 28], [3, 16, 16]])
def test_the_u_net_takes_each_of_the_papers_shapes(shape):
    points = torch.randn(2, math.prod(shape))
    assert torch.equal(new_field(shape, 8)(torch.rand(2, 1), points), torch.zeros_like(points))


def test_a_fit_of_days_says_so_before_it_trains(caplog):
    def stop_at_training(stage, done, total):
        if stage != "reading":
            raise KeyboardInterrupt

    with caplog.at_level(logging.WARNING), pytest.raises(KeyboardInterrupt):
        Detector.fit(scenes(60), recipe="paper", width=8, epochs=10**9, device="cpu", progress=stop_at_training)
    assert "days on this hardware" in caplog.text
