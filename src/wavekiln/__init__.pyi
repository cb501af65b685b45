from . import cuda as cuda
from . import export as export
from . import ops as ops
from . import quantize as quantize
from . import registry as registry
from . import sparse as sparse
from . import tensor as tensor
from . import wavenet as wavenet
from .compiler import compile as compile
from .compiler.composition import function as function
from .errors import Error as Error
from .errors import InputError as InputError
from .errors import ModelError as ModelError
from .errors import ToolchainError as ToolchainError
from .errors import UnsupportedError as UnsupportedError
from .frontends.framing import Context as Context
from .frontends.framing import Stft as Stft
from .model import Model as Model
from .model import Stream as Stream
from .model import load as load

__version__: str
