"""nmODE decoders (He et al., IJCAI 2024, arXiv:2412.06262).

The decoder integrates ``dy/dt = -y + f(y + g(x))`` from ``y = 0``, one step per encoder feature map,
deepest first. The step functions are the bare solvers; `NmODEDecoder` supplies the learned f and g.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.architectures import NmODESettings
from napari_slimseg.networks.layers import Head, Head3d, resize

Nonlinearity = Callable[[Tensor], Tensor]

_CONVOLUTIONS = {2: nn.Conv2d, 3: nn.Conv3d}
_NORMS = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
_HEADS = {2: Head, 3: Head3d}


def euler_step(y: Tensor, f: Nonlinearity, drive: Tensor, delta: float) -> Tensor:
    """Advance ``dy/dt = -y + f(y + drive)`` by one explicit Euler step.

    Parameters
    ----------
    y
        The state.
    f
        The nonlinearity.
    drive
        The external input, g(x).
    delta
        The step's length.

    Returns
    -------
    torch.Tensor
        The next state.
    """
    return (1 - delta) * y + delta * f(y + drive)


def heun_step(y: Tensor, f: Nonlinearity, drive: Tensor, next_drive: Tensor, delta: float) -> Tensor:
    """Advance by Heun's method.

    Parameters
    ----------
    y, f, drive, delta
        As for `euler_step`.
    next_drive
        The external input at the step's end.

    Returns
    -------
    torch.Tensor
        The next state.
    """
    predicted = euler_step(y, f, drive, delta)
    return (y + euler_step(predicted, f, next_drive, delta)) / 2


def multistep_step(y: Tensor, previous: Tensor, f: Nonlinearity, drive: Tensor, delta: float, sign: int = -1) -> Tensor:
    """Advance by the leapfrog method.

    Parameters
    ----------
    y, f, drive, delta
        As for `euler_step`.
    previous
        The state one step earlier.
    sign
        +1 is the authors' code, and does not solve the ODE.

    Returns
    -------
    torch.Tensor
        The next state.
    """
    return previous + 2 * delta * (sign * y + f(y + drive))


class Drive(nn.Module):
    """The function g, which brings one feature map to the state's channels and size."""

    def __init__(self, channels: int, settings: NmODESettings, dimensions: int) -> None:
        super().__init__()
        self.conv = _CONVOLUTIONS[dimensions](
            channels, settings.state_channels, settings.kernel, padding=settings.kernel // 2
        )
        self.activate_first = settings.variant == "released"

    def forward(self, features: Tensor, size: Sequence[int]) -> Tensor:
        drive = self.conv(features)
        return resize(drive.relu(), size) if self.activate_first else resize(drive, size).relu()


class NmODEDecoder(nn.Module):
    """Turns any list of feature maps, finest first, into logits.

    Parameters
    ----------
    widths
        The feature maps' channels.
    outputs
        The number of logits.
    settings
        The solver and the state. Their `encoder` is not used.
    dimensions
        2 for images, 3 for volumes.
    """

    def __init__(self, widths: Sequence[int], outputs: int, settings: NmODESettings, dimensions: int = 2) -> None:
        super().__init__()
        self.settings = settings
        self.released = settings.variant == "released"
        deepest_first = widths[::-1]
        self.g = nn.ModuleList(Drive(width, settings, dimensions) for width in deepest_first)
        self.g_ahead = nn.ModuleList(
            Drive(width, settings, dimensions) for width in deepest_first[1:] if settings.solver == "heun"
        )
        self.f = nn.ModuleList(
            _NORMS[dimensions](settings.state_channels, affine=self.released)
            for _ in widths
            if settings.solver != "sum"
        )
        self.head = _HEADS[dimensions](settings.state_channels, outputs)

    def forward(self, features: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
        solver = self.settings.solver
        state_size = [length // self.settings.state_stride for length in size]
        features = features[::-1]
        last = len(features) - 1
        delta = 1 / len(features)
        drives = [g(x, state_size) for g, x in zip(self.g, features, strict=True)]
        y = previous = drives[0].new_zeros(())
        for step, drive in enumerate(drives):
            if solver == "sum":
                advanced = y + drive
            elif solver == "heun" and step < last:
                advanced = heun_step(y, self.f[step], drive, self.g_ahead[step](features[step + 1], state_size), delta)
            elif solver == "multistep" and step > 0:
                advanced = multistep_step(y, previous, self.f[step], drive, delta, sign=1 if self.released else -1)
            else:
                advanced = euler_step(y, self.f[step], drive, delta)
            previous = y
            y = functional.gelu(advanced) if self.released and step < last else advanced
        return [resize(self.head(y), size)]
