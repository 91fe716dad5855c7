"""The kinds of array that the search's kernels take. Naming them lets each compile before the first run."""

from typing import Annotated, Any

import numpy as np

from winze.probes.plan import SITE
from winze.run.protocol import STRUCTS

Bytes = Annotated[np.ndarray, np.uint8, 1]
ByteRows = Annotated[np.ndarray, np.uint8, 2]
Numbers = Annotated[np.ndarray, np.int64, 1]
NumberRows = Annotated[np.ndarray, np.int64, 2]
SmallNumbers = Annotated[np.ndarray, np.int32, 1]
Counts = Annotated[np.ndarray, np.uint32, 1]
Prices = Annotated[np.ndarray, np.float32, 1]
RandomState = Annotated[np.ndarray, np.uint64, 1]
Strings = tuple[Bytes, Numbers]  # the parts of a Pool

Record = Any  # one row of an array with fields
Runs = Annotated[np.ndarray, STRUCTS["run"], 1]
Edges = Annotated[np.ndarray, STRUCTS["edge"], 1]
Compares = Annotated[np.ndarray, STRUCTS["compare"], 1]
Texts = Annotated[np.ndarray, np.uint8, 3]
Sites = Annotated[np.ndarray, SITE, 1]
