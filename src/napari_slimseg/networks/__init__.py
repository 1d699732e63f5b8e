"""Torch modules. Only `architectures`, which describes them, imports without torch.

Every network maps images ``(batch, channels, rows, columns)`` of any size to a list of logit maps.
The first has the size of the input. Deep supervision adds coarser ones, in training mode only.
"""
