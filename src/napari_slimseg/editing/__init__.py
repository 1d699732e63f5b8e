"""Correcting a mask. Each operation takes arrays and returns a `Change`; an `Annotation` applies and undoes them."""
