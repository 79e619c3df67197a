"""Models as CSV edge tables."""

from __future__ import annotations

import csv
import os

from exactcm.api.model import HMM
from exactcm.errors import InvalidModel

_COLUMNS = ["source", "target", "symbol", "probability"]


def load(path: str | os.PathLike[str]) -> HMM:
    with open(path, encoding="utf-8-sig", newline="") as file:
        header, *rows = [[cell.strip() for cell in row] for row in csv.reader(file) if row] or [[]]
    if header != _COLUMNS:
        raise InvalidModel(f"{path}, line 1: the columns must be {','.join(_COLUMNS)}")
    return HMM.from_edges(rows)
