"""The files of numpy, MATLAB and Excel, each read by its own library. Nothing is unpickled."""

from __future__ import annotations

import csv
import io
import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from exactcm import budget
from exactcm.algebra.parsing import quoted
from exactcm.errors import Error, InvalidModel, library
from exactcm.models import building
from exactcm.models.labels import listed
from exactcm.models.model import Model

#: Types of element in a MATLAB file: those that hold numbers or text, and those that hold elements.
_PLAIN, _ARRAY, _COMPRESSED = {*range(1, 8), 9, 12, 13, 16, 17, 18}, 14, 15
#: By class of array, how many plain elements it has. Cells, structs and objects hold arrays.
_ELEMENTS = dict.fromkeys(range(4, 16), 4) | {5: 6}
_SPARSE, _OPAQUE = 5, 17
_DEEPEST = 50


def require_bytes(count: int) -> None:
    budget.require("length", count / 10, "a tenth of the file's bytes")


@contextmanager
def _reading(data: bytes, kind: str) -> Iterator[io.BytesIO]:
    """Each library has its own errors and warnings for a damaged file."""
    try:
        if data.startswith(b"PK"):
            require_bytes(sum(x.file_size for x in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):
            yield io.BytesIO(data)
    except Error:
        raise
    except Exception as error:
        raise InvalidModel(f"this cannot be read as {kind}: {error}") from None


def _chosen(found: dict[str, Any], name: str | None, kind: str) -> Any:
    if name is None and len(found) == 1:
        return next(iter(found.values()))
    if name not in found:
        choice = f"; set name to one of {listed(found)}" * bool(found)
        problem = (
            f"several {kind}s"
            if found and not name
            else f"no {kind} {quoted(name) if name else ''}"
        )
        raise InvalidModel(f"it has {problem.strip()}{choice}")
    return found[str(name)]


def sheet_text(data: bytes, name: str | None) -> str:
    """One sheet of a workbook as CSV, with a line for each row."""
    openpyxl, clock = library("openpyxl", "a workbook"), budget.Clock("reading a workbook")
    texts, tables, count = {}, set(), 0
    with _reading(data, "a workbook") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            writer = csv.writer(text := io.StringIO(), lineterminator="\n")
            for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
                clock.check()
                budget.require("length", count := count + len(row) + 5, "the cells of a workbook")
                writer.writerow(row)
                # A sheet of a few notes is no table.
                if len(row) - row.count(None) > (line < 10):
                    tables.add(sheet.title)
                require_bytes(text.tell())
            texts[sheet.title] = text.getvalue()
    found = {title: x for title, x in texts.items() if name or not tables or title in tables}
    return str(_chosen(found, name, "sheet"))


def _numpy(data: bytes) -> dict[str, Any]:
    with _reading(data, "numpy's arrays of numbers") as file:
        if not data.startswith((b"PK", b"\x93NUMPY")):
            raise ValueError("it is no .npy or .npz file")
        if isinstance(content := np.load(file, allow_pickle=False), np.ndarray):
            return {"array": content}
        if {"format", "shape", "data"} <= set(content):
            budget.require("length", content["shape"].max(), "the number of states")
            return {"array": library("scipy.sparse", "a sparse matrix").load_npz(io.BytesIO(data))}
        return dict(content)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and the content of each element in a stretch of a MATLAB file."""
    while len(data):
        kind, size = struct.unpack_from(f"{order}II", data)
        kind, size, start = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, size, 8)
        yield kind, data[start : start + size]
        data = data[start + size + -(start + size) % 8 * (kind != _COMPRESSED) :]


def _check_matlab(data: bytes) -> None:
    """scipy trusts what a file says of its types, sizes and depth, and can crash on a damaged one."""
    order, total = "<" if data[126:128] == b"IM" else ">", len(data)
    clock = budget.Clock("reading a MATLAB file")
    stack = [(*element, 0) for element in _elements(memoryview(data)[128:], order)]
    while stack:
        clock.check()
        kind, content, depth = stack.pop()
        if kind == _COMPRESSED:
            room = min(10 * budget.current().length, 2**62) - total
            content = memoryview(zlib.decompressobj().decompress(content, int(room) + 1))
            require_bytes(total := total + len(content))
        parts = list(_elements(content, order)) if kind not in _PLAIN else []
        is_sound = depth < _DEEPEST and kind in (*_PLAIN, _ARRAY, _COMPRESSED)
        if kind == _ARRAY and parts:
            flags, _ = struct.unpack(f"{order}II", parts[0][1])
            group, is_complex = flags & 0xFF, bool(flags & 0x800)
            if group in _ELEMENTS:
                is_sound &= [x in _PLAIN for x, _ in parts] == [True] * (
                    _ELEMENTS[group] + is_complex
                )
            if group != _OPAQUE:
                shape = np.frombuffer(parts[1][1], f"{order}u4").tolist()
                size = max(shape) if group == _SPARSE else math.prod(shape)
                is_sound &= len(shape) > 1
                budget.require("length", size, "an array")
                require_bytes(total := total + size)
        if not is_sound:
            raise ValueError("it is damaged, or nested too deeply")
        stack += [(*part, depth + 1) for part in parts]


def _matlab(data: bytes) -> dict[str, Any]:
    matlab = library("scipy.io.matlab", "a MATLAB file")
    with _reading(data, "a MATLAB file") as file:
        if (version := matlab.matfile_version(file)[0]) > 1:
            raise ValueError("version 7.3 is not read; save it with the option -v7")
        if version:
            _check_matlab(data)
        found = matlab.loadmat(file, simplify_cells=True)
    structs = (value for value in found.values() if type(value) is dict)
    return {key: x for fields in structs for key, x in fields.items()} | found


def _is_square(array: Any, is_matlab: bool) -> bool:
    shape = list(getattr(array, "shape", ()))
    kind = getattr(getattr(array, "dtype", None), "kind", "O")
    fits = len(shape) in (2, 3) and (shape[-1] == shape[-2] or (is_matlab and shape[0] == shape[1]))
    return fits and kind in "biuf"


def _is_emission(array: Any, size: int) -> bool:
    is_table = isinstance(array, np.ndarray) and array.ndim == 2 and array.dtype.kind == "f"
    return is_table and array.shape[0] == size > 1 and np.allclose(array.sum(1), 1, atol=1e-2)


def read_arrays(
    data: bytes, is_matlab: bool, name: str | None, convention: str, normalize: bool
) -> Model:
    """The model of the one square array of a file. An array `states` names the states."""
    found = _matlab(data) if is_matlab else _numpy(data)
    array = _chosen(
        {k: x for k, x in found.items() if _is_square(x, is_matlab)}, name, "square array"
    )
    for key, other in found.items() if name is None else ():
        if other is not array and _is_emission(other, array.shape[0]):
            raise InvalidModel(
                f"{quoted(key)} may be an emission matrix; pass both arrays to HMM.from_emissions, "
                "or set name to load the chain alone"
            )
    if hasattr(array, "check_format"):
        with _reading(b"", "a sparse matrix"):
            array.check_format(full_check=True)
    states = found.get("states")
    if states is not None:
        budget.require("length", np.size(states), "the number of states")
        states = [
            x.decode(errors="replace") if isinstance(x, bytes) else x for x in np.ravel(states)
        ]
        states = [x.strip() if isinstance(x, str) else x for x in states]
    # MATLAB stacks matrices along the last axis.
    if is_matlab and array.ndim == 3 and array.shape[0] == array.shape[1]:
        array = np.moveaxis(array, 2, 0)
    return building.from_matrices(array, states, convention, normalize)
