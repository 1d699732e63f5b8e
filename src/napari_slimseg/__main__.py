"""`python -m napari_slimseg`, which is also how `torchrun -m` starts the command."""

from napari_slimseg.cli import main

main()
