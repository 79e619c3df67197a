"""The value of each function in a field that is still growing, with as few new generators as can be.

Roots get their irreducible polynomials. Exponentials, and angles, of rational multiples of one thing share
a generator, so that exp(2x) is the square of exp(x). A relation that is missed here makes some comparison
`Undecided`, and never wrong.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flint import fmpq, fmpz, fmpz_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, parsing, univariate
from exactcm.algebra.fields import from_fmpq
from exactcm.algebra.functions import Postfix
from exactcm.algebra.reals.factoring import common_denominator, monic_factors
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.values import Evaluation, real_roots, sample_points
from exactcm.errors import InvalidModel, Undecided

#: Beyond these, a relation costs more than it is likely to be worth.
_LARGEST_MULTIPLE, _LARGEST_ROOT, _FINEST_ANGLE = 120, 24, 120
#: sympy works out the gamma and zeta functions of whole numbers, however long that takes.
_LARGEST_ARGUMENT = 1_000
#: sympy also tries to factor each number under a root.
_MOST_DIGITS_UNDER_A_ROOT = 3_000


class OutsideDomain(Exception):
    """A function is undefined at the sample point, so another point must be tried."""


class CommonUnits:
    """The rational multiples of each thing that have been met, in groups with a common unit."""

    def __init__(self) -> None:
        self._met: dict[Any, set[mpq]] = defaultdict(set)
        self._used: dict[tuple[Any, mpq], mpq] = {}

    def _units(self, key: Any) -> dict[mpq, mpq]:
        groups: list[tuple[mpq, list[mpq]]] = []
        for size in sorted(self._met[key]):
            for k, (unit, members) in enumerate(groups):
                if size <= _LARGEST_MULTIPLE * (finer := unit / (size / unit).denominator):
                    groups[k] = finer, [*members, size]
                    break
            else:
                groups.append((size, [size]))
        return {size: unit for unit, members in groups for size in members}

    def unit(self, key: Any, size: mpq) -> mpq:
        self._met[key].add(size)
        return self._used.setdefault((key, size), self._units(key)[size])

    def known_unit(self, key: Any, size: mpq) -> mpq:
        """A unit in use of which the size is a multiple, or else the size."""
        units = sorted(set(self._units(key).values()), reverse=True)
        fitting = (
            x for x in units if (size / x).denominator == 1 and size <= 10 * _LARGEST_MULTIPLE * x
        )
        return next(fitting, size)

    def were_right(self) -> bool:
        """Whether no later multiple changed a unit that was given out. A new round starts here."""
        used, self._used = self._used, {}
        units = {key: self._units(key) for key in {key for key, _ in used}}
        return all(units[key][size] == unit for (key, size), unit in used.items())


def _prime_factors(number: mpq) -> Iterator[tuple[int, int]]:
    """A long number stands as one factor."""
    for part, side in ((int(number.numerator), 1), (int(number.denominator), -1)):
        found = fmpz(abs(part)).factor() if part.bit_length() <= 64 else [(abs(part), 1)]
        yield from ((int(base), side * int(exponent)) for base, exponent in found)


def _turned(a: tuple[Real, Real], b: tuple[Real, Real]) -> tuple[Real, Real]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


class Adjoining:
    """Gives the values of functions in one field, and adds the generators that they need."""

    def __init__(self, field: Any, multiples: CommonUnits) -> None:
        self._field, self._multiples = field, multiples

    def value(self, function: str, *x: Real) -> Real:
        field = self._field

        def of(name: str, *arguments: Any) -> Any:
            return field.applied(name, tuple(map(field, arguments)))

        rules: dict[str, Callable[..., Real]] = {
            "^": self._power,
            "sqrt": lambda u: self._power(u, field(mpq(1, 2))),
            "cbrt": lambda u: self._power(u, field(mpq(1, 3))),
            "exp": self._exp,
            "sinh": lambda u: (of("exp", u) - of("exp", -u)) / 2,
            "cosh": lambda u: (of("exp", u) + of("exp", -u)) / 2,
            "tanh": lambda u: 1 - 2 / (of("exp", 2 * u) + 1),
            "coth": lambda u: 1 / of("tanh", u),
            "sech": lambda u: 1 / of("cosh", u),
            "log": self._log,
            "ln": self._log,
            "log2": lambda u: of("log", u) / of("log", 2),
            "log10": lambda u: of("log", u) / of("log", 10),
            "pi": lambda: field.adjoined("pi", ()),
            "cos": lambda u: self._circular(u, 0),
            "sin": lambda u: self._circular(u, 1),
            "tan": lambda u: of("sin", u) / of("cos", u),
            "acos": lambda u: of("pi") / 2 - of("asin", u),
            "asin": lambda u: of("pi") * u / 2 if u * u == 1 else self._odd("asin", u),
            "atan": lambda u: of("pi") * u / 4 if u * u == 1 else self._odd("atan", u),
            "erf": lambda u: self._odd("erf", u),
            "erfc": lambda u: 1 - of("erf", u),
            "gamma": self._gamma,
            "factorial": lambda u: of("gamma", u + 1),
            "binomial": self._binomial,
            "zeta": self._zeta,
            "largest_root": self._largest_root,
            "real_root": self._real_root,
            "exp_coefficient": self._exp_coefficient,
        }
        if function not in rules:
            raise InvalidModel(f"{function} can stand only in the law of an interval")
        return rules[function](*x)

    def _require_positive(self, value: Real, what: str) -> None:
        """A number is checked. With parameters, it becomes a condition for the model to be valid."""
        field = self._field
        if value.rough > 0:
            if not field.is_plainly_positive(value) and not field.is_closed:
                field.domain.setdefault(value, what)
        elif field.number(value) is None:
            raise OutsideDomain(f"{what}, {field.described(value.formal)}, is positive")
        else:
            raise InvalidModel(f"{what}, {field.described(value.formal)}, is not positive")

    def _opaque(self, function: str, u: Real) -> Real:
        sample = self._field.sample
        with balls.precision(32):
            found = sample.narrowed(lambda: sample.of_function(function, [u]), 512)
        if found is None:
            where = f"{function} is defined at {self._field.described(u.formal)}"
            if self._field.number(u) is None:
                raise OutsideDomain(where)
            raise InvalidModel(f"it is not seen that {where}")
        return self._field.adjoined(function, (u,))

    def _odd(self, function: str, u: Real) -> Real:
        if not u:
            return u
        return -self._opaque(function, -u) if u.rough < 0 else self._opaque(function, u)

    def _small(self, function: str, u: Real) -> mpq | None:
        if (x := u.constant()) is not None and abs(x) > _LARGEST_ARGUMENT:
            raise InvalidModel(
                f"the argument of {function} is above the limit of {_LARGEST_ARGUMENT:,}"
            )
        return x

    def _gamma(self, u: Real) -> Real:
        field, x = self._field, self._small("gamma", u)
        if x is None:
            return self._opaque("gamma", u)
        steps = int(-(-x // 1)) - 1
        base = x - steps
        if base == mpq(1, 2):
            value = field.applied("sqrt", (field.applied("pi", ()),))
        else:
            value = field.one if base == 1 else self._opaque("gamma", field(base))
        rising = math.prod(base + k for k in range(steps))
        return value * rising / math.prod(base + k for k in range(steps, 0))

    def _binomial(self, top: Real, k: Real) -> Real:
        field, count = self._field, self._small("binomial", k)
        if count is not None and count.denominator == 1:
            result, clock = field(int(count >= 0)), budget.Clock("a binomial coefficient")
            for j in range(int(count)):
                clock.check()
                result = parsing.operate("*", result, (top - j) / (j + 1), field)
            return result
        a, b, c = (field.applied("factorial", (x,)) for x in (top, k, top - k))
        return a / b / c

    def _zeta(self, u: Real) -> Real:
        field, x = self._field, self._small("zeta", u)
        if x is not None and x <= 0 and x.denominator == 1:
            return field(from_fmpq(fmpq.bernoulli(int(1 - x))) * (-1) ** int(-x) / (1 - x))
        if x is None or x < 2 or x % 2:
            return self._opaque("zeta", u)
        scale = abs(from_fmpq(fmpq.bernoulli(int(x)))) / 2 / math.factorial(int(x))
        return (2 * field.applied("pi", ())) ** int(x) * scale

    def _exp_coefficient(self, power: Real, *polynomial: Real) -> Real:
        k, *numbers = (x.constant() for x in (power, *polynomial))
        if k not in range(len(numbers) - 1) or None in numbers or not numbers[-1]:
            raise InvalidModel(
                "exp_coefficient takes a power below the degree, and rational coefficients"
            )
        if max(abs(c / numbers[-1]) for c in numbers) > 10**100:
            raise InvalidModel("a coefficient in exp_coefficient is above the limit of 1e100")
        return self._field.adjoined("exp_coefficient", (power, *polynomial))

    def _terms(self, u: Real) -> Iterator[tuple[Real, mpq]]:
        """The element as a sum of rational multiples of monomials over its denominator."""
        field = self._field
        content, bottom = u.formal.denominator.primitive()
        for powers, c in u.formal.numerator.terms():
            top = field.formal.ring.from_dict({powers: 1})
            yield Real(field, field.formal.fraction(top, bottom)), mpq(int(c), int(content))

    def _in_units(self, kind: str, direction: Real, size: mpq) -> tuple[Real, int]:
        choose = self._multiples.known_unit if self._field.is_closed else self._multiples.unit
        unit = choose((kind, tuple(self._field.formula(direction))), abs(size))
        return direction * unit, int(size / unit)

    def _exp(self, u: Real) -> Real:
        field, result = self._field, self._field.one
        for direction, size in self._terms(u):
            own = field.generator_of(direction)
            if own and own.function == "log" and size.denominator <= _LARGEST_ROOT:
                result *= self._power(own.arguments[0], field(size))
            else:
                base, multiple = self._in_units("exp", direction, size)
                result *= field.adjoined("exp", (base,)) ** multiple
        return result

    def _log(self, u: Real) -> Real:
        field = self._field
        self._require_positive(u, "the argument of a logarithm")
        scale, factors = field.factor(u)
        result, rest = field.zero, u / abs(scale)
        for base, exponent in factors:
            if (own := field.generator_of(base)) and own.function == "exp":
                result, rest = result + own.arguments[0] * exponent, rest / base**exponent
        for prime, exponent in _prime_factors(scale):
            result += field.adjoined("log", (field(prime),)) * exponent
        return result if rest == 1 else result + field.adjoined("log", (rest,))

    def _circular(self, u: Real, part: int) -> Real:
        """The cosine for part 0, and the sine for part 1."""
        field, point = self._field, (self._field.one, self._field.zero)
        terms = list(self._terms(u))
        for direction, size in terms:
            own = field.generator_of(direction)
            if own and own.function == "pi" and size.denominator <= _FINEST_ANGLE:
                if len(terms) == 1:
                    return self._cosine(mpq(part, 2) - size)
                point = _turned(point, (self._cosine(size), self._cosine(mpq(1, 2) - size)))
                continue
            base, multiple = self._in_units("angle", direction, size)
            cosine = field.adjoined("cos", (base,))
            sine = field.adjoined("sin", (base,), [cosine**2 - 1, field.zero, field.one])
            for _ in range(abs(multiple)):
                point = _turned(point, (cosine, sine if multiple > 0 else -sine))
        return point[part]

    def _cosine(self, turn: mpq) -> Real:
        """cos(pi x) for a rational x. Twice that is one of the 2 cos(2 pi k / n), which fall with k."""
        k, n = (int(x) for x in (turn / 2 % 1).as_integer_ratio())
        index = sum(math.gcd(j, n) == 1 for j in range(min(k, n - k) + 1, n // 2 + 1))
        polynomial = (int(c) for c in fmpz_poly.cos_minpoly(n).coeffs())
        return self._field.applied("real_root", tuple(map(self._field, (index, *polynomial)))) / 2

    def _power(self, base: Real, exponent: Real) -> Real:
        field, x = self._field, exponent.constant()
        if x is not None and x.denominator == 1:
            return field.power(base, int(x))
        if not base and field.number(exponent) is not None and exponent > 0:
            return base
        if not base and field.number(exponent) is None:
            if field.heeds_signs:
                self._require_positive(exponent, "the exponent of 0")
            return base
        if x is None or x.denominator > _LARGEST_ROOT:
            return field.applied("exp", (exponent * field.applied("log", (base,)),))
        if x.numerator != 1:
            return field.power(
                field.applied("^", (base, field(1 / mpq(x.denominator)))), int(x.numerator)
            )
        self._require_positive(base, "the number under a root")
        degree = int(x.denominator)
        polynomial = [-base, *[field.zero] * (degree - 1), field.one]
        call = field.call("^", (base, exponent))
        root, others = self._root(polynomial, "root", (base, field(degree)), call)
        if not all(map(self._is_positive_where_valid, others)):
            field.is_ambiguous = True
            raise InvalidModel(
                f"the root of {field.described(base.formal)} depends on a sign, as sqrt(p^2) does; "
                "write it with no root, or use symbols that are declared positive"
            )
        return root

    def _largest_root(self, *polynomial: Real) -> Real:
        if not polynomial[-1]:
            raise InvalidModel("the last coefficient of largest_root is zero")
        call = self._field.call("largest_root", polynomial)
        root, others = self._root(polynomial, "largest_root", (), call, is_simple=True)
        for lead in others:
            if not lead.rough > 0:
                self._require_positive(lead, "the lead of the largest root over the others")
            if not self._is_positive_where_valid(lead) and lead not in self._field.branches:
                self._add_branch(lead)
        return root

    def _is_positive_where_valid(self, value: Real) -> bool:
        """Whether it is plainly positive, also after division by something in the domain."""
        field = self._field
        return any(field.is_plainly_positive(value / x) for x in (field.one, *field.domain))

    def _add_branch(self, lead: Real) -> None:
        """The root is in its factor while this is positive. That must seem so for all positive parameters."""
        field = self._field
        with balls.precision(128):
            for point in sample_points(field.symbols):
                at = Evaluation(field, list(map(abs, point)))
                if all(at.ball(x.formal) > 0 for x in field.domain) and at.ball(lead.formal) < 0:
                    field.is_ambiguous = True
                    raise InvalidModel(
                        f"which root is the largest depends on the sign of {field.described(lead.formal)}; "
                        "give each sign a model of its own"
                    )
        field.branches.append(lead)

    def _real_root(self, index: Real, *polynomial: Real) -> Real:
        k, *numbers = (x.constant() for x in (index, *polynomial))
        if k is None or None in numbers or not numbers[-1]:
            raise InvalidModel("real_root takes rational numbers, of which the last is not zero")
        with balls.precision(64):
            if k.denominator != 1 or not 0 <= k < len(real_roots(numbers)):
                raise InvalidModel(f"the polynomial has no real root of index {k}, counted from 0")
        arguments = (index, *polynomial)
        call = self._field.call("real_root", arguments)
        return self._root(polynomial, "real_root", arguments, call)[0]

    def _root(
        self,
        polynomial: Sequence[Real],
        function: str,
        arguments: tuple[Real, ...],
        call: Postfix,
        is_simple: bool = False,
    ) -> tuple[Real, list[Real]]:
        """The root that the function picks, and values that stay positive while that root is in one factor.

        They are the Taylor coefficients of the other factors there. Only parameters need them.
        """
        field = self._field
        numbers = filter(None, (c.constant() for c in polynomial))
        if 3 * max(map(parsing.bits, numbers), default=0) > 10 * _MOST_DIGITS_UNDER_A_ROOT:
            raise InvalidModel(
                f"a root of numbers of more than {_MOST_DIGITS_UNDER_A_ROOT:,} digits is past the limit"
            )
        factors = [factor for factor, _ in monic_factors(field, polynomial)]
        if function == "largest_root":
            arguments = tuple(_product(factors))
        own = function != "real_root" and self._plainly_rightmost(factors)
        own = own or self._factor_with_root(factors, function, arguments)
        if len(own) == 2:
            root = -own[0]
        elif len(own) == 3:
            middle, square = -own[1] / 2, own[1] ** 2 / 4 - own[0]
            is_upper = self._is_above(function, arguments, middle)
            gap = [*call, *field.formula(middle), ("-", None), *[("negate", None)] * (not is_upper)]
            radical = self._radical(square, 2, gap, is_simple)
            root = middle + radical if is_upper else middle - radical
        elif function == "root" and not any(own[1:-1]):
            root = self._radical(-own[0], len(own) - 1, call, is_simple)
        else:
            scale = common_denominator(field, own)
            modulus = [c * scale ** (len(own) - 1 - k) for k, c in enumerate(own)]
            arguments = tuple(own) if function == "largest_root" else arguments
            root = field.adjoined(function, arguments, modulus, scale, call) / scale
        if all(field.number(c) is not None for c in polynomial):
            return root, []
        rest = _product([[field.one], *(factor for factor in factors if factor is not own)])
        return root, univariate.shift(rest, root)[:-1]

    def _plainly_rightmost(self, factors: list[list[Real]]) -> list[Real] | None:
        """The factor with the rightmost root, if exact signs show it. Balls fail at very low temperatures."""

        def leads(root: Real, factor: list[Real]) -> bool:
            return all(c.rough > 0 for c in univariate.shift(factor, root))

        linear, others = ([f for f in factors if (len(f) == 2) == kind] for kind in (True, False))
        for own in linear:
            if all(leads(-own[0], factor) for factor in factors if factor is not own):
                return own
        is_real_pair = (
            len(others) == 1 and len(f := others[0]) == 3 and (f[1] ** 2 - 4 * f[0]).rough > 0
        )
        return f if is_real_pair else None

    def _at_sample(self, decide: Callable[[], Any], arguments: Sequence[Real]) -> Any:
        """The first answer that `decide` gives, as the precision rises."""
        clock = budget.Clock("telling roots apart")
        for bits in (128, 512, 2_048, 8_192, 32_768):
            clock.check()
            with balls.precision(bits):
                if (answer := decide()) is not None:
                    return answer
        wanted = "one real root of a polynomial lies to the right of all its others"
        if any(self._field.number(x) is None for x in arguments):
            raise OutsideDomain(wanted)
        raise Undecided(f"it is not seen that {wanted}")

    def _factor_with_root(
        self, factors: list[list[Real]], function: str, arguments: tuple[Real, ...]
    ) -> list[Real]:
        sample = self._field.sample

        def decide() -> list[Real] | None:
            root = sample.of_function(function, arguments)
            tables = ([sample.ball(c.formal) for c in factor] for factor in factors)
            values = (univariate.evaluate(table, root) for table in tables)
            left = [f for f, value in zip(factors, values, strict=True) if value.contains(0)]
            return left[0] if len(left) == 1 and root.is_finite() else None

        return self._at_sample(decide, arguments)

    def _is_above(self, function: str, arguments: tuple[Real, ...], middle: Real) -> bool:
        def decide() -> bool | None:
            gap = self._field.sample.of_function(function, arguments) - middle.ball()
            return None if gap.contains(0) else bool(gap > 0)

        return function != "real_root" or self._at_sample(decide, arguments)

    def _radical(self, u: Real, degree: int, formula: Postfix, is_simple: bool) -> Real:
        """The positive root of u, which is new. Positive factors are taken out from under it."""
        field = self._field
        number, factors = field.factor(u)
        primes = [(field(base), k) for base, k in _prime_factors(number)]
        scale = field.one
        for base, k in (*primes, *factors):
            sign = next((s for s in (1, -1) if field.is_plainly_positive(base * s)), 0)
            if sign or k < 0:
                scale *= (base * (sign or 1)) ** -(k // degree)
        whole = u * scale**degree
        modulus = [-whole, *[field.zero] * (degree - 1), field.one]
        if field.is_plainly_positive(scale):
            formula = [*formula, *field.formula(scale), ("*", None)]
            root = field.adjoined("root", (whole, field(degree)), modulus, None, formula)
        else:
            root = field.adjoined("root", (u, field(degree)), modulus, scale, formula)
        # If several factors can change their signs, they may do so together.
        changing = [(base, k) for base, k in factors if not field.keeps_its_sign(base)]
        if is_simple and len(changing) == 1 and changing[0][1] == 1:
            field.never_zero.add(changing[0][0])
        if is_simple:
            field.never_zero.update(x for x, k in factors if k > 0 and field.keeps_its_sign(x))
        return root / scale


def _product(factors: Sequence[list[Real]]) -> list[Real]:
    first, *others = factors
    return univariate.times(first, _product(others)) if others else first
