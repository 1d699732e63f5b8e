"""One module per file format, behind one open and one save. A format's libraries load when it is first used."""

import lazy_loader

# The command line reads the table of formats at start-up, which must not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
