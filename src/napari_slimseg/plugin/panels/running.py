"""Where and how well the models run."""

from functools import partial

from napari_slimseg.inference.devices import DEVICES, GPUS, is_installed, obstacle
from napari_slimseg.plugin.panels.parts import Context, Panel, labelled
from napari_slimseg.workbench.tasks import as_job


class RunPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        bench = self.bench
        self.device = self.picker(lambda name: bench.change_options(device=name), "auto takes a GPU where there is one")
        self.device.offer([(name, name) for name in DEVICES], bench.options.device)
        self.quality = self.picker(
            lambda name: bench.change_options(quality=name), "best averages four views, and is slower"
        )
        self.quality.offer([(name, name) for name in ("fast", "best")], bench.options.quality)
        self.stack(labelled("Run on", self.device, self.quality), stretch=False)
        self.keep_low()
        for gpu in filter(is_installed, GPUS):
            # Finding out imports torch.
            bench.tasks.start(self, gpu, as_job(partial(obstacle, gpu)), partial(self._explain, gpu), quiet=True)
        context.links.callback(bench.tasks.cancel, self)

    def _explain(self, gpu: str, reason: str | None) -> None:
        if reason:
            self.device.setItemText(DEVICES.index(gpu), f"{gpu} (not in use: {reason})")
            self.device.setToolTip(f"The GPU is not in use: {reason}.")
