"""An ordinary model of a generalised one, from an invariant cone with finitely many rays.

If each ray, after each symbol, is a sum of rays with no negative coefficient, those coefficients are the
edges of a hidden Markov model. The stationary mixture of its rays is fixed by the summed matrices. So
it is the start, as the eigenvalue 1 is simple, and the two models are one process. The searches
are guesses, and every step of them is exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from gmpy2 import mpq

from exactcm.algebra import sparse
from exactcm.algebra.sequences import characteristic_factors
from exactcm.algebra.sparse import Matrix, Vector
from exactcm.beliefs.search import Beliefs, Effort
from exactcm.errors import TooLarge
from exactcm.models.labels import Labels
from exactcm.models.model import Model, SignedModel, assemble
from exactcm.models.signed import eigenvectors, in_floats, transposed

_WHAT = "looking for an ordinary model of the process"
_MOST_WORDS, _MOST_SPARE_RAYS = 200, 40
#: Factoring a characteristic polynomial cannot be interrupted.
_LARGEST_FACTORED = 12
_SHARE = 0.04
_MARGINS = (1 / 4, 1 / 32, 1 / 256)


def _normalised(model: Model, row: Vector) -> Vector:
    return sparse.scale(row, 1 / mass) if (mass := model.mass(row)) else {}


def _ordinary(model: Model, matrices: list[Matrix]) -> Model | None:
    if any((model.field.number(p) or 0) < 0 for m in matrices for row in m for p in row.values()):
        return None
    whole = Model(model.field, Labels(range(len(matrices[0]))), model.alphabet, tuple(matrices))
    return whole.restricted(whole.closed_classes[0])


def _synchronised(model: SignedModel) -> list[Vector]:
    """The belief after a word whose matrix has rank one, if a short one does."""
    effort, seen = Effort(model.field, _WHAT, _SHARE), set[object]()
    queue: list[Matrix] = [sparse.identity(model.size, model.field.one)]
    with suppress(TooLarge):
        for rows in queue:
            if len(rows) == 1:
                return [belief] if (belief := _normalised(model, rows[0])) else []
            for matrix in model.matrices if len(seen) < _MOST_WORDS else ():
                effort.spend_on(rows[0], 3 * len(rows) * model.size)
                table = sparse.to_table(sparse.product(rows, matrix), model.size, model.field.zero)
                key = tuple(map(tuple, model.field.echelon(table)))
                if key and key not in seen:
                    seen.add(key)
                    queue.append(sparse.from_table(list(map(list, key))))
    return []


def _of_beliefs(model: SignedModel, seed: Vector) -> Model | None:
    """The unifilar model of the beliefs that follow a seed, if they are few."""
    beliefs, effort = Beliefs(model.matrices, sparse.direction), Effort(model.field, _WHAT, _SHARE)
    beliefs.number(seed)
    rows = []
    for number, belief in enumerate(beliefs.rows):
        effort.spend_on(belief, (model.size + 4) * len(model.matrices))
        moves = beliefs.moves(number)
        is_lost = (x not in moves and sparse.times(belief, m) for x, m in enumerate(model.matrices))
        if number > 4 * model.size + _MOST_WORDS or any(is_lost):
            return None
        rows.append({(target, x): p for x, (target, p) in moves.items()})
    found = assemble(model.field, Labels(range(len(rows))), model.alphabet, rows)
    return _ordinary(model, list(found.matrices))


def _mixture(rays: list[Vector], target: Vector, size: int, effort: Effort) -> Vector | None:
    """Coefficients, none negative, that make the target of the rays: the simplex method with Bland's rule."""
    last, rows = len(rays), sparse.transpose([*rays, target], size)
    rows = [sparse.scale(row, -1) if row.get(last, 0) < 0 else row for row in rows]
    basis = list(range(last + 1, last + 1 + size))
    while last in (
        gains := sparse.add(row for row, k in zip(rows, basis, strict=True) if k > last)
    ):
        effort.spend_on(gains, size)
        if (entering := min(j for j, gain in gains.items() if gain > 0)) == last:
            return None
        *_, leaving = min(
            (row.get(last, 0) / row[entering], basis[i], i)
            for i, row in enumerate(rows)
            if row.get(entering, 0) > 0
        )
        pivot = sparse.scale(rows[leaving], 1 / rows[leaving][entering])
        rows = [sparse.add([row, sparse.scale(pivot, -row.get(entering, 0))]) for row in rows]
        rows[leaving], basis[leaving] = pivot, entering
    return {k: row[last] for row, k in zip(rows, basis, strict=True) if last in row}


def _of_cone(model: SignedModel, seeds: list[Vector], margin: float = 0) -> Model | None:
    """The model on the rays of an invariant cone that holds the seeds, if they are few.

    The least one may have no end of rays. A margin puts each new ray a little further out than it need be.
    """
    effort, size = Effort(model.field, _WHAT, _SHARE), model.size
    rays: list[Vector] = []
    fresh = seeds

    def image(ray: Vector, matrix: Matrix) -> Vector:
        effort.spend_on(ray, max(map(len, matrix)))
        return sparse.times(ray, matrix)

    while fresh:
        added, again = [], []
        for row in fresh:
            if row and (model.mass(row) <= 0 or len(rays) > 2 * size + _MOST_SPARE_RAYS):
                return None
            if _mixture(rays, row, size, effort) is None:
                ray = _normalised(model, row)
                if (
                    margin
                    and _mixture(rays, wider := _widened(model, ray, margin), size, effort) is None
                ):
                    again.append(ray)
                    ray = wider
                added.append(ray)
                rays.append(ray)
        for ray in list(rays):
            if _mixture(others := [x for x in rays if x is not ray], ray, size, effort) is not None:
                rays = others
        fresh = [image(ray, m) for ray in added if ray in rays for m in model.matrices]
        fresh += again
    images = [[_mixture(rays, image(ray, m), size, effort) for ray in rays] for m in model.matrices]
    if any(row is None for matrix in images for row in matrix):
        return None
    return _ordinary(model, [[row or {} for row in matrix] for matrix in images])


def _fixed_beliefs(model: SignedModel) -> list[Vector]:
    """Beliefs that one symbol leaves as they are, and that give no next symbol a negative probability."""
    field, found = model.field, []
    for matrix in model.transposes if model.size <= _LARGEST_FACTORED else ():
        roots = sorted(-f[1] for f, _ in characteristic_factors(field, matrix) if len(f) == 2)
        rows = (_normalised(model, v) for x in roots[-1:] for v in eigenvectors(field, matrix, x))
        found += [
            v
            for v in rows
            if v and all(model.mass(sparse.times(v, m)) >= 0 for m in model.matrices)
        ]
    return found


def _widened(model: SignedModel, belief: Vector, margin: float) -> Vector:
    """Short fractions a little further from the start. Their mass is one."""
    centre, row = in_floats([model.stationary, belief], model.size)
    grain = 2 ** int(np.clip(np.log2(64 / margin / (np.abs(row - centre).max() + 1e-9)), 0, 50))
    places = np.nan_to_num((row + (row - centre) * margin) * grain).tolist()
    entries = [model.field(mpq(round(x), grain)) for x in places[1:]]
    return sparse.from_table([[model.field.one - sum(entries), *entries]])[0]


def _outermost(model: SignedModel) -> list[Vector]:
    """Beliefs that lie far out in some direction, roughly."""
    size, generator = model.size, np.random.default_rng(0)
    stacked = np.hstack([in_floats(matrix, size) for matrix in model.matrices])
    rows, directions = in_floats([model.stationary], size), generator.normal(size=(size, 4 * size))
    for _ in range(40):
        following = (rows @ stacked).reshape(-1, size)
        following = following[(following.sum(axis=1) > 1e-9) & np.isfinite(following).all(axis=1)]
        rows = np.vstack([rows, following / following.sum(axis=1, keepdims=True)])
        rows = rows[np.unique((rows @ directions).argmax(axis=0))]
    return sparse.from_table(
        [[model.field(mpq(x)) for x in row] for row in np.nan_to_num(rows).tolist()]
    )


def _searches(model: SignedModel) -> Iterator[Callable[[], Model | None]]:
    seeds = _synchronised(model) or [model.stationary]
    yield lambda: _of_beliefs(model, seeds[0])
    if not model.field.names:
        yield lambda: _of_cone(model, seeds + _fixed_beliefs(model))
        yield lambda: _around_beliefs(model)


def _around_beliefs(model: SignedModel) -> Model | None:
    """A smaller margin needs more rays, so none is tried once one was too much work."""
    with np.errstate(all="ignore"):
        seeds = _outermost(model)
        return next(filter(None, (_of_cone(model, seeds, margin) for margin in _MARGINS)), None)


def ordinary_model(given: SignedModel, reduced: SignedModel) -> Model | None:
    """An irreducible model with no negative entry, of the same process. None proves nothing.

    With parameters its edges are conditional probabilities, so it is valid where the generalised model is.
    """
    found = None if given.field.names else _ordinary(given, list(given.matrices))
    if found and len(given.closed_classes) == 1:
        return found
    for both in zip(_searches(reduced), _searches(transposed(reduced)), strict=True):
        for is_reversed, search in enumerate(both):
            with suppress(TooLarge):
                if found := search():
                    back = found.reversed if is_reversed else found
                    return Model(back.field, back.states, back.alphabet, back.matrices)
    return None
