import math
from itertools import product

import pytest
import torch
from torch.nn import functional

from napari_slimseg.networks.architectures import D2MLPSettings, NmODESettings
from napari_slimseg.networks.baselines.unext import shift
from napari_slimseg.networks.d2mlp import D2MLP, DynamicDecomposedMixer
from napari_slimseg.networks.nmode import NmODEDecoder, euler_step, heun_step, multistep_step


def error_at_one(solver, steps, **options):
    """With f(z) = z/2 and g(t) = 2 cos t, dy/dt = -y/2 + cos t, which is solved exactly from y(0) = 0."""
    exact = 0.4 * math.cos(1) + 0.8 * math.sin(1) - 0.4 * math.exp(-0.5)
    f, delta = (lambda z: z / 2), 1 / steps
    y = previous = 0
    for step in range(steps):
        now, then = 2 * math.cos(step * delta), 2 * math.cos((step + 1) * delta)
        if solver is heun_step:
            advanced = heun_step(y, f, now, then, delta)
        elif solver is multistep_step and step:
            advanced = multistep_step(y, previous, f, now, delta, **options)
        else:
            advanced = euler_step(y, f, now, delta)
        previous, y = y, advanced
    return abs(y - exact)


@pytest.mark.parametrize(("solver", "order"), [(euler_step, 1), (heun_step, 2), (multistep_step, 2)])
def test_each_solver_converges_at_its_order(solver, order):
    assert math.log2(error_at_one(solver, 200) / error_at_one(solver, 400)) == pytest.approx(order, abs=0.05)


def test_the_released_sign_does_not_solve_the_ode():
    assert error_at_one(multistep_step, 400, sign=1) > 0.5


@pytest.mark.parametrize("variant", ["paper", "released"])
@pytest.mark.parametrize("solver", ["euler", "heun", "multistep", "sum"])
def test_the_decoder_follows_the_printed_equations(solver, variant):
    decoder = NmODEDecoder([2, 4, 6], 1, NmODESettings(solver=solver, variant=variant))
    features = [torch.randn(2, width, side, side) for width, side in ((2, 8), (4, 4), (6, 2))]
    released, delta = variant == "released", 1 / 3

    def drive(g, x):
        up = torch.nn.Upsample(8, mode="bilinear")
        return up(g.conv(x).relu()) if released else up(g.conv(x)).relu()

    states = [0]
    for step, x in enumerate(features[::-1]):
        y, g = states[-1], drive(decoder.g[step], x)
        if solver == "sum":
            y = y + g
        elif solver == "heun" and step < 2:
            k = -y + decoder.f[step](y + g)
            ahead = drive(decoder.g_ahead[step], features[1 - step])
            y = (1 - delta / 2) * y + delta / 2 * ((1 - delta) * k + decoder.f[step](y + delta * k + ahead))
        elif solver == "multistep" and step > 0:
            y = states[-2] + (2 if released else -2) * delta * y + 2 * delta * decoder.f[step](y + g)
        else:
            y = (1 - delta) * y + delta * decoder.f[step](y + g)
        states.append(functional.gelu(y) if released and step < 2 else y)
    torch.testing.assert_close(decoder(features, (8, 8))[0], decoder.head(states[-1]))


def width_path_by_loops(mixer, x):
    channels, rows, columns = x.shape
    patches = mixer.patches
    places = list(product(range(patches), range(channels // patches), range(columns)))
    features = x.new_zeros(channels // patches * columns, patches, rows)
    for patch, channel, column in places:
        features[channel * columns + column, patch] = x[patch * (channels // patches) + channel, :, column]
    mixed, result = mixer.mix(features), torch.zeros_like(x)
    for patch, channel, column in places:
        result[patch * (channels // patches) + channel, :, column] = mixed[channel * columns + column, patch]
    return result


@torch.no_grad()
@pytest.mark.parametrize(
    "changes", [{}, {"patches": 2}, {"patches": 8}, {"patches": 16}, {"spatial_groups": 1, "spatial_hidden": 7}]
)
def test_the_ddm_module_agrees_with_a_plain_loop(changes):
    module = DynamicDecomposedMixer(16, (3, 5), D2MLPSettings(**changes)).double()
    batch = torch.randn(2, 16, 3, 5, dtype=torch.double) * 5
    for x, actual in zip(batch, module(batch), strict=True):
        width = width_path_by_loops(module.width_path, x)
        height = width_path_by_loops(module.height_path, x.mT).mT
        paths = []
        for path, other, t in ((height, width, module.width_to_height), (width, height, module.height_to_width)):
            w = other.mean((1, 2))
            similarity = sum(path[channel] * w[channel] for channel in range(16)).exp()
            paths.append(path + t(w)[:, None, None] * similarity / similarity.sum())
        paths.append(module.channel_path(x))
        weights = module.path_scores(sum(paths).mean((1, 2))).view(3, 16).softmax(0)
        torch.testing.assert_close(
            actual, sum(weight[:, None, None] * path for weight, path in zip(weights, paths, strict=True))
        )


@torch.no_grad()
def test_d2mlp_fuses_its_last_layers_exactly_and_tiles_larger_images():
    network = D2MLP(D2MLPSettings(widths=(4, 8, 8, 8, 8)), 1, 3, (32, 64)).eval()
    x = torch.randn(2, 4, 5, 6)
    torch.testing.assert_close(network._full_size_logits(x), network.head(network.to_full_size(x)))
    images = torch.randn(2, 1, 64, 128)
    torch.testing.assert_close(network(images)[0][..., 32:, :64], network(images[..., 32:, :64])[0])


def test_unext_shifts_five_groups():
    shifted = shift(torch.arange(1.0, 6).expand(1, 5, 1, 5), axis=3)
    assert shifted[0, :, 0].tolist() == [
        [3, 4, 5, 0, 0],
        [2, 3, 4, 5, 0],
        [1, 2, 3, 4, 5],
        [0, 1, 2, 3, 4],
        [0, 0, 1, 2, 3],
    ]
