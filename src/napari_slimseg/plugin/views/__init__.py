"""Binding napari's layers and canvas to the workbench's cases."""
