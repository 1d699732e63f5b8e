"""DICOM: `frames` reads headers, `series` sorts them into volumes, `stack` reads those, `seg` is for masks."""
