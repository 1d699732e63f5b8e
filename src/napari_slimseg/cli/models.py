from typing import Annotated

from typer import Option

from napari_slimseg.analysis.tables import Row
from napari_slimseg.cli.terminal import Csv, show_rows


def models(
    architectures: Annotated[bool, Option("--architectures", help="List the networks that can be trained.")] = False,
    csv: Csv = False,
) -> None:
    """List the installed models, with their classes, size and scores."""
    from napari_slimseg.models.store import installed_models
    from napari_slimseg.networks.architectures import ARCHITECTURES

    if architectures:
        show_rows([{"name": name, "family": settings.family} for name, settings in ARCHITECTURES.items()], csv=csv)
        return
    rows: list[Row] = [
        {
            "name": model.name,
            "family": model.card.architecture.family,
            "for": model.card.grid.kind,
            "MB": model.megabytes,
            "score": model.card.headline,
            "classes": ", ".join(f"{entry.value} {entry.name}" for entry in model.card.classes),
        }
        for model in installed_models()
    ]
    show_rows(rows, csv=csv, decimals=1)
