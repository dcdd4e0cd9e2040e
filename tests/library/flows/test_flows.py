import math

import pytest
import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal
from torchdiffeq import odeint

from oodflow.flows.cfm import CfmDensity
from oodflow.flows.field import Field, FrozenField
from oodflow.flows.likelihood import log_likelihood
from oodflow.flows.solver import Solver
from oodflow.flows.whitening import Whitening, standard_normal_log_density
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Stage


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_field(width=5):
    field = Field(width, 16).double()
    for parameter in field.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return field


def autograd_divergence(field, angle, points):
    jacobians = torch.func.vmap(torch.func.jacrev(lambda point: field(angle, point[None])[0]))(points)
    return jacobians.diagonal(dim1=1, dim2=2).sum(1)


@pytest.mark.parametrize("angle", [0, 0.4, math.pi / 2])
def test_the_closed_form_divergence_is_autograds_trace(angle):
    field, points, angle = random_field(), torch.randn(7, 5).double(), torch.tensor(angle).double()
    fixed = FrozenField(field, angle)
    _, divergence = fixed.with_divergence(fixed.moments[0], points)
    torch.testing.assert_close(divergence, autograd_divergence(field, angle, points))


@torch.no_grad()
def test_the_fixed_grid_agrees_with_dopri5():
    field, points = random_field(), torch.randn(7, 5).double()

    def dynamics(angle, state):
        return field(angle, state[0]), autograd_divergence(field, angle, state[0])

    times = torch.tensor([math.pi / 2, 0]).double()
    noise, change = odeint(dynamics, (points, torch.zeros(7).double()), times, method="dopri5", rtol=1e-8, atol=1e-8)
    expected = standard_normal_log_density(noise[-1]) + change[-1]
    torch.testing.assert_close(log_likelihood(field, points, 16), expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_a_linear_field_gives_the_gaussian_that_it_stretches_to():
    field, points = Field(3, 8).double(), torch.randn(9, 3).double()
    field.time_out.bias[-3:] = 0.5
    expected = torch.distributions.Normal(0, math.exp(0.5 * math.pi / 2)).log_prob(points).sum(1)
    torch.testing.assert_close(log_likelihood(field, points, 16), expected, atol=1e-5, rtol=0)


@torch.no_grad()
def test_the_fitted_rule_gives_that_gaussian_too_and_holds_far_from_its_points():
    field, solver, points = Field(3, 8), Solver(), torch.randn(9, 3) * torch.logspace(-1, 1, 9)[:, None]
    field.time_out.bias[-3:] = 0.5
    solver.fit(field, torch.randn(100, 3), 0.01)
    expected = torch.distributions.Normal(0, math.exp(0.5 * math.pi / 2)).log_prob(points).sum(1)
    torch.testing.assert_close(solver.log_likelihood(points).float(), expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_the_fitted_rule_takes_the_steps_that_its_tolerance_needs():
    field, fresh, steps = random_field().float(), torch.randn(500, 5), []
    for tolerance in (1e-2, 1e-4):
        (solver := Solver()).fit(field, torch.randn(320, 5), tolerance)
        error = solver.log_likelihood(fresh) - log_likelihood(field, fresh, 32)
        assert error.abs().mean() < 1.3 * tolerance
        steps.append(int(solver.steps))
    assert steps[0] < steps[1] < 48


def test_a_flow_recovers_a_mixture_and_integrates_to_one():
    components = MultivariateNormal(torch.tensor([[-3.0, 1], [3, 2]]), torch.tensor([[1, 0.3], [0.3, 0.5]]))
    mixture = MixtureSameFamily(Categorical(torch.tensor([0.4, 0.6])), components)
    density, fresh = CfmDensity(2, 64), mixture.sample((2000,))
    density.fit(mixture.sample((8000,)), mixture.sample((1000,)), Stage())

    assert (density.log_density(fresh) - mixture.log_prob(fresh)).abs().mean() < 0.12
    assert (density.log_density(fresh) - density.gaussian_log_density(fresh)).mean() > 0.3
    axis = torch.arange(-10, 10, 0.1)
    assert density.log_density(torch.cartesian_prod(axis, axis)).exp().sum() * 0.01 == pytest.approx(1, abs=0.02)


def test_whitening_gives_the_gaussians_own_density():
    gaussian = MultivariateNormal(torch.tensor([5.0, -1]), torch.tensor([[4, 1.0], [1, 0.5]]))
    whitening, points = Whitening(2), gaussian.sample((100,))
    whitening.fit(gaussian.sample((50_000,)), gaussian.sample((5000,)))
    found = standard_normal_log_density(whitening(points)) + whitening.log_determinant
    torch.testing.assert_close(found.float(), gaussian.log_prob(points), atol=0.15, rtol=0)


def test_with_fewer_points_than_dimensions_the_flow_is_no_worse_than_its_gaussian():
    density, fresh = CfmDensity(40, 64), torch.randn(2000, 40)
    density.fit(torch.randn(20, 40), torch.randn(15, 40), Stage())
    # On fresh points, since the checkpoint is chosen for beating the Gaussian on the validation points.
    assert density.log_density(fresh).mean() >= density.gaussian_log_density(fresh).mean() - 0.05
    assert -70 < density.log_density(fresh).mean() < -56.5  # the truth is -56.8, and no density does better


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs a torch with oneDNN")
@pytest.mark.parametrize("training", [False, True])
def test_a_product_through_onednn_equals_the_plain_one(monkeypatch, training):
    inputs = torch.randn(3, 50, 128)
    weight = torch.randn(128, 128) / 10
    bias = torch.randn(128)
    expected = inputs @ weight.T + bias
    # oneDNN runs on any processor, but is chosen only with AVX-512.
    monkeypatch.setattr("oodflow.runtimes.linear.ONEDNN", True)
    monkeypatch.setattr(torch.nn.functional, "linear", lambda *_: pytest.fail("the plain route was taken"))
    with torch.set_grad_enabled(training):
        torch.testing.assert_close(linear(inputs, weight, bias), expected, atol=1e-4, rtol=0)
