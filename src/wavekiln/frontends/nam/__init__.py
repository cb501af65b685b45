"""Neural Amp Modeler's `.nam` files, computed as NeuralAmpModelerCore 0.5.5 plays them."""

from wavekiln.frontends.nam.importer import import_nam

__all__ = ["import_nam"]
