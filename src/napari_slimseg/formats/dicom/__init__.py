"""DICOM. `frames` reads headers, `files` sorts them by kind, `series` into volumes, and `stack` reads those.

`photo` is for dermoscopy, and `masks` leads to `seg` and `rtstruct`.
"""
