from .broadcasting import broadcast_dims as broadcast_dims
from .broadcasting import summed_axes as summed_axes
from .meta import Meta as Meta
from .pattern import Pattern as Pattern
from .policies import Policy as Policy
from .storage import Storage as Storage
from .tensor import Tensor as Tensor
from .tensor import from_array as from_array
