"""Verifying models, and claims that two of them are one process."""

from __future__ import annotations

from exactcm import budget
from exactcm.algebra.sparse import Span, Vector
from exactcm.errors import need
from exactcm.models.model import Model
from exactcm.proofs.checker.certificate import Certificate
from exactcm.proofs.checker.vectors import after, check_closed, gather, inner, step


def check_rows(model: Model) -> None:
    need(
        gather((i, p) for i, _, _, p in model.edges()) == dict.fromkeys(range(model.size), 1),
        "each row sums to one",
    )


def check_model(model: Model) -> None:
    """Rows sum to one, no number is negative, and, except in a mixture, some state can be reached from all."""
    entering: list[list[int]] = [[] for _ in model.states]
    for i, j, _, p in model.edges():
        need((model.field.number(p) or 0) >= 0, "no probability is negative")
        entering[j].append(i)
    check_rows(model)
    if model.is_mixture:
        weights = (model.field.number(p) or 0 for p in model.stationary.values())
        need(all(x >= 0 for x in weights), "no weight is negative")
        return

    def search(root: int, seen: set[int]) -> set[int]:
        stack = [root]
        seen.add(root)
        while stack:
            fresh = set(entering[stack.pop()]) - seen
            seen |= fresh
            stack += fresh
        return seen

    # If any state is reached from all, so is the last one from which a backward search starts.
    seen: set[int] = set()
    roots = [root for root in range(model.size) if root not in seen and search(root, seen)]
    need(len(search(roots[-1], set())) == model.size, "the model has one closed class")


def check_stationary(model: Model, pi: Vector) -> None:
    """With one closed class there is only one such vector, positive on that class. A mixture states its own."""
    flow = gather((j, pi[i] * p) for i, j, _, p in model.edges() if i in pi)
    need(flow == pi and sum(pi.values()) == 1, "the stated distribution is stationary")


def _sides(certificate: Certificate) -> list[tuple[Model, Vector]]:
    numbers = (certificate.claim[side] for side in ("left", "right"))
    return [(certificate.models[k], certificate.argument["stationary"][k]) for k in numbers]


def _difference(certificate: Certificate) -> Vector:
    """The row (π, -π')."""
    (first, pi), (_, other) = _sides(certificate)
    return pi | {i + first.size: -p for i, p in other.items()}


def _side_by_side(certificate: Certificate) -> tuple[Vector, list[list[Vector]]]:
    """Both models as one: the column of ones, and each symbol's transposed matrix."""
    first, second = (certificate.models[certificate.claim[side]] for side in ("left", "right"))
    size = first.size + second.size
    transposes: dict[str, list[Vector]] = {}
    for model, offset in ((first, 0), (second, first.size)):
        transposes |= {x: [{} for _ in range(size)] for x in model.alphabet if x not in transposes}
        for i, j, x, p in model.edges():
            transposes[model.alphabet[x]][j + offset][i + offset] = p
    return dict.fromkeys(range(size), certificate.field.one), list(transposes.values())


def check_subspace(certificate: Certificate) -> None:
    ones, transposes = _side_by_side(certificate)
    basis, zero = certificate.argument["basis"], certificate.field.zero
    need(certificate.holds, "a subspace can refute a claim")
    check_closed(basis, ones, transposes)
    if "stationary" not in certificate.argument:
        _check_joined(certificate)
        return
    difference = _difference(certificate)
    need(
        not any(inner(vector, difference, zero) for vector in basis),
        "the two distributions agree on the subspace",
    )


def _check_joined(certificate: Certificate) -> None:
    """The closed subspace lacks the column that is 1 on the left model and 0 on the right.

    With v it holds the time average of T^n v, which is π v on the left and π' v on the right. So those agree.
    """
    field, border = certificate.field, certificate.models[certificate.claim["left"]].size
    need(certificate.point is not None, "some point makes every edge positive")
    # Only this sum could be that column. A rational entry shows that it is not, at every point.
    rows = (vector for vector in certificate.argument["basis"] if min(vector) < border)
    column = gather(entry for vector in rows for entry in vector.items())
    need(
        any(field.constant(x) for i, x in column.items() if i >= border),
        "the subspace joins the two models",
    )


def check_word(certificate: Certificate) -> None:
    word, values = certificate.argument["word"], []
    for model, pi in _sides(certificate):
        symbols = [model.alphabet.position.get(symbol) for symbol in word]
        known = [x for x in symbols if x is not None]
        values.append(sum(after(model.matrices, pi, known).values()) if known == symbols else 0)
    need(
        not certificate.holds and values == certificate.argument["sides"],
        "the word has the stated probabilities",
    )
    need(certificate.is_nonzero(values[0] - values[1]), "they differ")
    _check_shorter_words(certificate, len(word))


def _check_shorter_words(certificate: Certificate, length: int) -> None:
    """A word whose column depends on those of words no longer than it needs no extending."""
    (ones, transposes), difference = _side_by_side(certificate), _difference(certificate)
    span, columns, clock = Span(), [ones], budget.Clock("checking that a word is shortest")
    for _ in range(length - 1):
        longer = []
        for column in columns:
            clock.check()
            if span.add(column):
                longer += [step(column, matrix) for matrix in transposes]
        columns = longer
        need(
            not any(inner(column, difference, certificate.field.zero) for column in columns),
            "the models agree on all shorter words",
        )
