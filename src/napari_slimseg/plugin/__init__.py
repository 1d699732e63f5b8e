"""The napari side: thin views over the other rooms, and the only code that imports napari or Qt."""
