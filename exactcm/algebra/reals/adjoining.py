"""The value of each function in a field that is still growing, with as few new generators as can be.

Exponentials, and angles, of rational multiples of one thing share a generator. A relation that is missed here
makes some comparison `Undecided`, and never wrong.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from flint import fmpq, fmpz_poly
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra import balls, parsing
from exactcm.algebra.fields import from_fmpq
from exactcm.algebra.reals.domain import OutsideDomain, require_positive
from exactcm.algebra.reals.factoring import prime_factors
from exactcm.algebra.reals.numbers import Real
from exactcm.algebra.reals.roots import Roots
from exactcm.algebra.reals.units import CommonUnits
from exactcm.errors import InvalidModel

#: Beyond these, a relation costs more than it is likely to be worth.
_LARGEST_ROOT, _FINEST_ANGLE = 24, 120
#: sympy works out the gamma and zeta functions of whole numbers, however long that takes.
_LARGEST_ARGUMENT = 1_000


def _turned(a: tuple[Real, Real], b: tuple[Real, Real]) -> tuple[Real, Real]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


class Adjoining:
    """Gives the values of functions in one field, and adds the generators that they need."""

    def __init__(self, field: Any, multiples: CommonUnits) -> None:
        self._field, self._multiples, self._roots = field, multiples, Roots(field)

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
            "largest_root": self._roots.largest_root,
            "real_root": self._roots.real_root,
            "exp_coefficient": self._exp_coefficient,
        }
        if function not in rules:
            raise InvalidModel(f"{function} can stand only in the law of an interval")
        return rules[function](*x)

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
        require_positive(self._field, u, "the argument of a logarithm")
        scale, factors = field.factor(u)
        result, rest = field.zero, u / abs(scale)
        for base, exponent in factors:
            if (own := field.generator_of(base)) and own.function == "exp":
                result, rest = result + own.arguments[0] * exponent, rest / base**exponent
        for prime, exponent in prime_factors(scale):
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
                require_positive(self._field, exponent, "the exponent of 0")
            return base
        if x is None or x.denominator > _LARGEST_ROOT:
            return field.applied("exp", (exponent * field.applied("log", (base,)),))
        if x.numerator != 1:
            return field.power(
                field.applied("^", (base, field(1 / mpq(x.denominator)))), int(x.numerator)
            )
        return self._roots.nth_root(base, int(x.denominator))
