import copy

import numpy as np
import pytest

import basinlab as bl

torch = pytest.importorskip("torch")
nn = torch.nn
INPUT = np.array([0.3, -0.2])
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def torch_step(module, state, input=INPUT):
    """One step by PyTorch itself, in float64."""
    module = copy.deepcopy(module).double().eval()
    state, input = torch.as_tensor(state), torch.as_tensor(input)
    layers = getattr(module, "num_layers", 1)
    if isinstance(module, nn.LSTMCell):
        return torch.cat(module(input, state.chunk(2)))
    if isinstance(module, nn.RNNCellBase):
        return module(input, state)
    if isinstance(module, nn.LSTM):
        h, c = state.tensor_split([layers * (module.proj_size or module.hidden_size)])
        parts = module(input[None], (h.view(layers, -1), c.view(layers, -1)))[1]
        return torch.cat([part.flatten() for part in parts])
    return module(input[None], state.view(layers, -1))[1].flatten()


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.RNN(2, 3, nonlinearity="relu", bias=False),
        lambda: nn.RNN(2, 3, num_layers=2, batch_first=True),
        lambda: nn.GRU(2, 3, num_layers=2, dropout=0.5),
        lambda: nn.LSTM(2, 3, num_layers=2, batch_first=True),
        lambda: nn.LSTM(2, 3, num_layers=2, proj_size=2),
        lambda: nn.RNNCell(2, 3, nonlinearity="relu"),
        lambda: nn.GRUCell(2, 3, bias=False),
        lambda: nn.LSTMCell(2, 3),
        lambda: nn.utils.parametrizations.orthogonal(nn.RNNCell(2, 3), "weight_hh"),
    ],
)
def test_built_in_layers_step_as_in_pytorch(build):
    torch.manual_seed(0)
    module = build()
    step = bl.from_torch(module, input=torch.tensor(INPUT))
    state = np.random.default_rng(0).normal(size=step.n_states)
    assert step(state) == pytest.approx(torch_step(module, state).detach().numpy(), abs=1e-7)


def test_jacobians_agree_with_autograd():
    torch.manual_seed(0)
    module = nn.LSTM(2, 2, num_layers=2)
    found = bl.fixed_points(
        bl.from_torch(module, input=INPUT), torch.randn(5, 8, requires_grad=True)
    )
    point = torch.tensor(found.points[0])
    assert (torch_step(module, point) - point).abs().max() < 1e-11
    slopes = torch.autograd.functional.jacobian(
        lambda state, input: torch_step(module, state, input), (point, torch.tensor(INPUT))
    )
    assert found.jacobians[0] == pytest.approx(slopes[0].numpy(), abs=1e-12)
    assert found.input_jacobians[0] == pytest.approx(slopes[1].numpy(), abs=1e-12)


class LowRank(nn.Module):
    """Leaky, with dropout, training noise, and a tensor that is no parameter."""

    def __init__(self):
        super().__init__()
        self.pattern = torch.ones(12)
        self.entry, self.dropout = nn.Linear(2, 12, bias=False), nn.Dropout(0.5)

    def forward(self, u, h):
        drive = (self.dropout(h) @ self.pattern / 6)[..., None] * self.pattern + self.entry(u)
        return 0.8 * h + 0.2 * torch.tanh(drive) + self.training * torch.randn(12)


@pytest.mark.parametrize("as_function", [False, True])
def test_any_module_in_training_mode_is_analysed_and_left_alone(as_function):
    module = LowRank()
    before = module.entry.weight.clone()
    step = bl.from_torch((lambda h, u: module(u, h)) if as_function else module, input=[0, 0])
    starts = np.linspace(-1, 1, 10)[:, None] * np.ones(12)
    found = bl.fixed_points(step, starts)
    assert found.points.mean(axis=1) == pytest.approx([-0.95750402, 0, 0.95750402], abs=1e-8)
    assert found.input_jacobians[1] == pytest.approx(0.2 * before.detach().numpy(), abs=1e-8)
    assert [one.share for one in bl.attractors(step, starts).attractors] == [0.5, 0.5]
    weight = module.entry.weight
    assert all(part.training for part in module.modules())
    assert (weight.requires_grad, weight.grad, weight.dtype) == (True, None, torch.float32)
    assert torch.equal(weight, before)


def test_a_function_around_a_built_in_layer():
    torch.manual_seed(0)
    module = nn.GRU(2, 3, num_layers=2, dropout=0.5)
    step = bl.from_torch(lambda h: module(torch.zeros(1, 2), h.view(2, 3))[1].flatten())
    (point,) = bl.fixed_points(step, np.zeros((2, 6))).points
    assert torch_step(module, point, np.zeros(2)).detach().numpy() == pytest.approx(
        point, abs=1e-11
    )
    assert module.training


def test_later_training_does_not_change_a_step():
    for module in (nn.RNNCell(2, 3), nn.Linear(3, 3)):
        step = bl.from_torch(module)
        before = step(np.ones(3))
        for parameter in module.parameters():
            parameter.data += 1
        assert (step(np.ones(3)) == before).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.from_torch(nn.GRU(2, 3, bidirectional=True)), "bidirectional.*future inputs"),
        (lambda: bl.from_torch(nn.GRU(2, 3), input=[1, 2, 3]), "width 2, but got 3"),
        (lambda: bl.attractors(bl.from_torch(nn.LSTM(2, 3)), np.ones((1, 3))), "has 6 .* has 3"),
        (lambda: bl.attractors(nn.GRUCell(2, 3), np.ones((1, 3))), "from_torch"),
        (lambda: bl.attractors(bl.from_torch(nn.Linear(3, 2)), np.ones((1, 3))), r"\(3,\).*\(2,\)"),
        (lambda: bl.attractors(bl.from_torch(torch.randn_like), np.ones((1, 3))), "random"),
        (lambda: bl.from_torch(nn.GRU(2, 3).state_dict()), "from_state_dict"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bl.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "leaky",
    [
        lambda x, r: torch.tanh(x + 2 * r),
        lambda x, u: torch.tanh(x + 2 * u),
        lambda u, x: torch.tanh(u + 2 * x),
    ],
)
def test_the_order_of_equally_wide_arguments_is_never_guessed(leaky):
    starts = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    with pytest.raises(bl.InputError, match="which comes first"):
        bl.fixed_points(bl.from_torch(leaky, [0, 0]), starts)
    step = bl.from_torch(lambda state, input: leaky(input, state), [0, 0])
    assert len(bl.fixed_points(step, starts)) == 9


def test_usual_slips_are_explained():
    with pytest.raises(bl.InputError, match="from_torch"):
        bl.fixed_points(nn.GRU(2, 3), np.ones((1, 3)), input=INPUT)
    with pytest.raises(bl.InputError, match="lacks c"):
        bl.starts_from(nn.LSTM(2, 3)(torch.ones(5, 4, 2)))
    states = [nn.RNNCell(2, 3)(torch.ones(2)) for _ in range(4)]
    assert bl.starts_from(states, 7).shape == (7, 3)


def test_u_may_be_the_state_or_the_input():
    with pytest.raises(bl.InputError, match="which comes first"):
        bl.from_torch(lambda u, x: torch.tanh(u + 2 * x), [0.1])(np.ones(2))
    step = bl.from_torch(lambda u, stim: torch.tanh(2 * u + stim), [0, 0])
    assert len(bl.fixed_points(step, np.random.default_rng(0).uniform(-1, 1, (200, 2)))) == 9


def test_a_parametrised_layer_that_has_run():
    torch.manual_seed(0)
    module = nn.utils.parametrizations.orthogonal(nn.RNN(2, 3), "weight_hh_l0")
    states = module(torch.tensor(INPUT).float().expand(2, 2))[0].detach().numpy()
    assert bl.from_torch(module, INPUT)(states[0]) == pytest.approx(states[1], abs=1e-6)


def test_steps_under_several_inputs_stay_apart():
    torch.manual_seed(0)
    module, starts = nn.GRU(2, 12), np.zeros((2, 12))
    step = bl.from_torch(module)
    found = [bl.fixed_points(step.under(sign * INPUT), starts) for sign in (1, -1)]
    for sign, one in zip((1, -1), found, strict=True):
        point = torch.tensor(one.points[0])
        assert (torch_step(module, point, sign * INPUT) - point).abs().max() < 1e-11
        slopes = torch.autograd.functional.jacobian(
            lambda state, sign=sign: torch_step(module, state, sign * INPUT), point
        )
        assert one.jacobians[0] == pytest.approx(slopes.numpy(), abs=1e-12)
