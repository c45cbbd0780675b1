"""Users' own models: arithmetic formulas, which are parsed and never run as Python, and named Python functions."""

import ast
import inspect
import math
import operator
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.lazy import OnFirstUse
from aiuq_cli.support.spelling import nearest

np, special = OnFirstUse("numpy"), OnFirstUse("scipy.special")

MAX_LENGTH = 600
NUMPY_FUNCTIONS = (
    "abs",
    "arctan",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "log",
    "log10",
    "log1p",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
)
FUNCTIONS = {
    **{name: (np, name, 1) for name in NUMPY_FUNCTIONS},
    **{name: (special, name, 1) for name in ("erf", "erfc", "gamma", "j0", "j1")},
    "ln": (np, "log", 1),
    "min": (np, "minimum", 2),
    "max": (np, "maximum", 2),
}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
PYTHON_FUNCTION = re.compile(r"(.+\.py):(\w+)")

type Term = Callable[[Mapping[str, Any]], Any]


class Expression(Frozen):
    names: tuple[str, ...]  # that it needs
    evaluate: Term


def _compile(node: ast.expr, names: dict[str, None]) -> Term:
    match node:
        case ast.Constant(value=int() | float() as value):
            number = np.float64(value)  # so that 9^9^9 overflows, where an integer would fill the memory
            return lambda _: number
        case ast.Name(id="pi"):
            return lambda _: math.pi
        case ast.Name(id=name):
            names[name] = None
            return operator.itemgetter(name)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            function, operands = OPERATORS[type(op)], [operand]
        case ast.BinOp(op=op, left=left, right=right) if type(op) in OPERATORS:
            function, operands = OPERATORS[type(op)], [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(f"{name} is not a known function. {nearest(name, FUNCTIONS)}")
            module, attribute, count = FUNCTIONS[name]
            if len(operands) != count:
                raise ValueError(f"{name} takes {count} argument{'s' * (count > 1)}.")
            function = getattr(module, attribute)
        case _:
            raise ValueError(f"{ast.unparse(node)!r} is not arithmetic. Use numbers, names, + - * / ^ and functions.")
    if len(terms := [_compile(operand, names) for operand in operands]) == 1:
        (only,) = terms
        return lambda values: function(only(values))
    first, second = terms
    return lambda values: function(first(values), second(values))


def parse_formula(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"A formula may have {MAX_LENGTH} characters at most. Use a Python function.")
    names: dict[str, None] = {}
    try:
        tree = ast.parse(" ".join(text.replace("^", "**").replace("−", "-").split()), mode="eval")
        evaluate = _compile(tree.body, names)
    except SyntaxError as error:
        raise UsageError(f"The formula {text!r} cannot be read: {error.msg}. Write products with *.") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise UsageError(f"In the formula {text!r}: {error}") from error
    return Expression(tuple(names), evaluate)


def _load_function(path: Path, name: str) -> Callable[..., Any]:
    """From the source: Python's cache of byte code misses an edit that keeps the size and the second."""
    module = ModuleType(f"aiuq_user_{path.stem}")
    module.__file__ = str(path.absolute())
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return getattr(module, name)
    except Exception as error:
        raise UsageError(f"Cannot load {name} from {path}: {type(error).__name__}: {error}") from error


def is_python(source: object) -> bool:
    return callable(source) or bool(PYTHON_FUNCTION.fullmatch(str(source)))


def expression_of(source: str | Callable[..., Any]) -> Expression:
    """A formula, FILE.py:FUNCTION, or a function. A function's arguments are its names."""
    if isinstance(source, str):
        found = PYTHON_FUNCTION.fullmatch(source)
        if not found:
            return parse_formula(source)
        source = _load_function(Path(found[1]), found[2])
    function = source
    names = tuple(name for name, p in inspect.signature(function).parameters.items() if p.default is p.empty)

    def evaluate(values: Mapping[str, Any]) -> Any:
        try:
            return function(**{name: values[name] for name in names})
        except Exception as error:
            raise UsageError(f"The function {function.__name__} failed: {type(error).__name__}: {error}") from error

    return Expression(names, evaluate)
