"""What there is to say of each model, for the viewer's list and for `slimseg models`."""

from napari_slimseg.analysis.tables import Row, cell_text
from napari_slimseg.models.model import Model, PromptModel
from napari_slimseg.models.store import installed_models, prompt_models


def listed_models() -> list[Model | PromptModel]:
    return [*installed_models(), *prompt_models()]


def facts(model: Model | PromptModel) -> Row:
    card = model.card
    scores = "; ".join(f"{score.metric} {score.mean:.3f} on {score.data}" for score in card.scores)
    if isinstance(model, Model):
        family, kind, task, parent = model.card.architecture.family, model.card.grid.kind, "segment", model.card.parent
        classes = ", ".join(f"{entry.value} {entry.name}" for entry in model.card.classes)
        scores = scores or str(model.card.verdict or "not scored")
    else:
        family, kind, task, parent = "nmODE", "scan" if card.modality else "photo", "prompt", None
        classes = "whatever is clicked"
    return {
        "name": model.name,
        "family": family,
        "for": kind,
        "MB": model.megabytes,
        "score": scores,
        "classes": classes,
        "task": task,
        "parent": parent,
        "terms": card.terms,
        "known failures": card.limits,
        "folder": str(model.folder),
    }


def describe(model: Model | PromptModel) -> list[tuple[str, str]]:
    """The `facts` as headed paragraphs, under a first one that has the model's name as its head."""
    row = {key: cell_text(cell, decimals=1) for key, cell in facts(model).items()}
    heads = ("parent", "classes", "score", "terms", "known failures", "folder")
    summary = f"{row['family']} for {row['for']}s, {row['MB']} MB"
    return [(model.name, summary), *((head.capitalize(), row[head]) for head in heads if row[head])]
