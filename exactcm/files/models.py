"""Loading and saving models."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from exactcm import budget
from exactcm.algebra.parsing import quoted, wrong_type
from exactcm.api.processes.generalised import GeneralisedHMM, representation_of
from exactcm.api.processes.intervals import IntervalModel
from exactcm.api.processes.mixture import Mixture, mixed_of, mixture_of
from exactcm.api.processes.model import HMM, hmm_of
from exactcm.api.processes.renewal import interval_model, intervals_of
from exactcm.api.processes.transducer import Transducer, channel_of, transducer_of
from exactcm.errors import InvalidInput, InvalidModel, LimitExceeded
from exactcm.files import binary, cssr, grids, peers, saving, tables
from exactcm.files.conversions import finite_model
from exactcm.files.edges import build, build_chain, fault
from exactcm.files.generalised import OPENING, read_generalised
from exactcm.laws.process import IntervalProcess
from exactcm.mixtures.process import Mixed
from exactcm.models.building import is_transposed
from exactcm.models.channels import Channel, is_channel
from exactcm.models.model import Model
from exactcm.models.signed import QuasiModel

_FORMATS = ("csv", "dot", "json", "yaml", "mtx", "tra", "npy", "npz", "mat", "xlsx")
_SUFFIXES = {f".{name}": name for name in _FORMATS}
_SUFFIXES |= {".tsv": "csv", ".gv": "dot", ".yml": "yaml", ".xlsm": "xlsx"}
#: The readers of other programs' files. Each takes the text, and lists its edges.
_READERS = {"dot": cssr.read_dot, "json": peers.read_emic, "yaml": peers.read_sofic}
_CHAINS = {"mtx": grids.read_market, "tra": grids.read_transitions}
_WORKBOOKS = (".xls", ".ods", ".numbers")
_CHUNK = 1 << 20


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise wrong_type(path, "the path of a file")
    return Path(path)


def read_bytes(path: Path) -> bytes:
    data = bytearray()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            data += chunk
            binary.require_bytes(len(data))
    return bytes(data)


def _text(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError as error:
        raise fault(
            data.count(b"\n", 0, getattr(error, "start", 0)) + 1,
            f"this is not {encoding} text; save it as UTF-8, or pass its encoding to load, such as "
            "encoding='cp1252' or 'utf-16'",
        ) from None
    except LookupError:
        raise InvalidInput(f"there is no text encoding {quoted(encoding)}") from None


def _format_of(text: str) -> str:
    if cssr.OPENING.match(text):
        return "dot"
    if text.startswith("%%MatrixMarket"):
        return "mtx"
    if re.match(r"\s*\{", text):
        return "json"
    return "yaml" if re.search(r"^schema: +\W?sofic", text, re.MULTILINE) else "csv"


@budget.allocating("leave out what is not the model")
def _model(
    data: bytes, format: str | None, normalize: bool, encoding: str, convention: str, name: Any
) -> Model | IntervalProcess | Mixed | QuasiModel:
    if format in ("npy", "npz", "mat"):
        return binary.read_arrays(data, format == "mat", name, convention, normalize)
    if format == "xlsx":
        return tables.read_table(binary.sheet_text(data, name), normalize, convention)
    if name is not None:
        raise InvalidInput("name chooses a sheet or an array, and a text file has neither")
    text = _text(data, encoding)
    format = format or _format_of(text)
    if format == "csv" and (header := OPENING.match(text)):
        return read_generalised(text, header[1])
    if format == "csv":
        return tables.read_table(text, normalize, convention)
    if format in _CHAINS:
        return build_chain(_CHAINS[format](text), normalize, convention)
    return build(_READERS[format](text), normalize)


def load(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    normalize: bool = False,
    encoding: str = "utf-8",
    convention: str = "row",
    name: str | None = None,
) -> HMM | IntervalModel | Transducer | GeneralisedHMM:
    r"""Read a model from a table of edges, a transition matrix, or the file of another program.

    `format` is csv, dot, json, yaml, mtx, tra, npy, npz, mat or xlsx. By default the suffix decides,
    or else the content. A state's probabilities must sum to 1, within the rounding of the program that
    wrote them, unless `normalize` scales them. `convention="column"` reads a matrix whose columns
    sum to 1, and `name` chooses among several sheets or arrays. A table with a column `law` gives a
    `Renewal` or a `SemiMarkov`, and a file with inputs gives a `Transducer`.

    >>> from pathlib import Path
    >>> _ = Path("coin.csv").write_text("source,target,symbol,probability\nA,A,0,1-p\nA,A,1,p")
    >>> cm.load("coin.csv").probability("11")
    p**2
    """
    file = as_path(path)
    if format not in (None, *_FORMATS):
        raise InvalidInput(f"format must be one of {', '.join(_FORMATS)}, not {format!r}")
    if not format and file.suffix.lower() in _WORKBOOKS:
        raise InvalidModel(f"{file} is a workbook; save its sheet as CSV or .xlsx, and load that")
    is_transposed(convention)
    try:
        format = format or _SUFFIXES.get(file.suffix.lower())
        found = _model(read_bytes(file), format, normalize, encoding, convention, name)
        if isinstance(found, QuasiModel):
            return GeneralisedHMM(found, hmm_of)
        if isinstance(found, Mixed):
            return mixture_of(found)
        if not isinstance(found, Model):
            return interval_model(found)
        return transducer_of(found) if is_channel(found) else hmm_of(found)
    except (InvalidModel, LimitExceeded) as error:
        raise type(error)(f"{file}, {error}") from None


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, mixture, finite machine, transducer or process with laws as a table that `load` reads back.

    If it fails, a file that was there stays as it was.

    >>> cm.save(cm.catalog.even(), "even.csv")
    >>> cm.load("even.csv") == cm.catalog.even()
    True
    """
    source: Model | IntervalProcess | Channel | Mixed | QuasiModel
    if isinstance(model, Transducer):
        source = channel_of(model)
    elif isinstance(model, GeneralisedHMM):
        source = representation_of(model)
    elif isinstance(model, Mixture):
        source = mixed_of(model)
    else:
        source = intervals_of(model) if isinstance(model, IntervalModel) else finite_model(model)
    file = as_path(path)
    suffix = file.suffix.lower()
    if _SUFFIXES.get(suffix, "csv") != "csv" or suffix in _WORKBOOKS:
        raise InvalidInput(f"a model is saved as a table, not as {suffix}; name the file .csv")
    text = saving.table_text(source, "\t" if suffix == ".tsv" else ",")
    try:
        # Without the mark, Excel takes UTF-8 for the system's own encoding.
        data = text.encode("ascii" if text.isascii() else "utf-8-sig")
    except UnicodeEncodeError:
        raise InvalidModel("a name holds a lone surrogate, which UTF-8 cannot store") from None
    saving.replace_file(file, data)
