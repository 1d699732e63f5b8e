"""Errors that are the user's to fix. Their text is shown as it is, without a traceback."""

from pathlib import Path


class SlimSegError(Exception):
    """One sentence that names the cause and the remedy."""


class FileError(SlimSegError):
    """A file or folder that cannot be used; `problem` continues the sentence that its name starts."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}."


class UnsuitableImageError(SlimSegError):
    """The model can run on this image, but was not made for it."""
