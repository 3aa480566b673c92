"""Describes the public Python names as text, and judges whether a change keeps callers working."""

import ast
import enum
import importlib
import inspect
import pkgutil

MODULES = ["pumice", "pumice.dask", "pumice.linalg", "pumice.ops"]
MODULES += ["pumice.torch", "pumice.torch.ops"]
# Python and dataclasses add these, and the hooks of pickling are tested through stored pickles.
INCIDENTAL = """__annotations__ __dict__ __getstate__ __init_subclass__ __new__ __reduce__
    __replace__ __setstate__ __setattr__ __delattr__ __weakref__""".split()


def drop_in_modules():
    package = importlib.import_module("pumice.spconv")
    found = pkgutil.walk_packages(package.__path__, "pumice.spconv.")
    return ["pumice.spconv", *(module.name for module in found if "._" not in module.name)]


def is_public(name):
    return not any(part.startswith("_") for part in name.split("."))


def names_in(module):
    """Without `__all__`, what a module of the drop-in imports for its own use is left out."""
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, value in vars(module).items()
        if is_public(name)
        and (
            module.__name__ == "pumice"
            or name.isupper()
            or getattr(value, "__module__", None) == module.__name__
        )
    ]


def members_of(kind):
    """The public members and special methods that a class has from Pumice's own classes."""
    own = [vars(base) for base in kind.__mro__ if base.__module__.startswith("pumice")]
    return {
        name
        for members in own
        for name, value in members.items()
        if is_public(name)
        or (name.endswith("__") and inspect.isroutine(value) and name not in INCIDENTAL)
    }


def literal(value):
    """The value, or its `repr` if Python has no literal for it."""
    is_plain = isinstance(value, bool | int | float | str | tuple | list | None)
    return value if is_plain else repr(value)


def parse(parameters):
    return ast.parse(f"def f{parameters}: ...").body[0].args


def parameters_of(function):
    """Such as `(a, /, axis=None)`. Annotations are left out, since they do not affect a call."""
    if type(function).__module__ == "nanobind":
        line = function.__doc__.splitlines()[0]
        parameters = parse(line[line.index("(") :].rsplit(" -> ", 1)[0])
        for node in ast.walk(parameters):
            if isinstance(node, ast.arg):
                node.annotation = None
        return f"({ast.unparse(parameters)})"
    parameters = [
        given.replace(
            annotation=given.empty,
            default=given.empty if given.default is given.empty else literal(given.default),
        )
        for given in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def describe(value):
    """One line, which starts with what kind of thing the value is."""
    if inspect.ismodule(value):
        return "module"
    if inspect.isclass(value):
        bases = [f"{base.__module__}.{base.__name__}" for base in value.__mro__[1:-1]]
        return " ".join(["class", *filter(is_public, bases)])
    if isinstance(value, enum.Enum):
        return f"value {value.value}"
    if inspect.isdatadescriptor(value):
        return "property settable" if getattr(value, "fset", None) else "property"
    if callable(value):
        return f"def {parameters_of(value)}"
    return f"value {literal(value)!r}"


def describe_all():
    """For each module, a description of each `name` and `class.member`."""
    found = {}
    for path in MODULES + drop_in_modules():
        module, names = importlib.import_module(path), {}
        for name in names_in(module):
            value = getattr(module, name)
            if inspect.ismodule(value) and not value.__name__.startswith("pumice"):
                continue
            names[name] = describe(value)
            # A class that several modules offer has its members listed once.
            if inspect.isclass(value) and value.__module__ == path:
                for member in members_of(value):
                    names[f"{name}.{member}"] = describe(getattr(value, member))
        found[path] = dict(sorted(names.items()))
    return found


def calls_allowed_by(parameters):
    """What callers may rely on, as a set of facts, and the arguments that they must give."""
    given = parse(parameters)
    by_position = given.posonlyargs + given.args
    defaults = [None] * (len(by_position) - len(given.defaults)) + given.defaults
    facts, required = set(), []
    for place, (argument, default) in enumerate(
        zip(by_position + given.kwonlyargs, defaults + given.kw_defaults, strict=True)
    ):
        ways = [place] if argument in by_position else []
        ways += [] if argument in given.posonlyargs else [argument.arg]
        facts |= {("takes", way) for way in ways}
        if len(ways) == 2:
            facts.add(("same", *ways))
        if default is None:
            required.append(set(ways))
        else:
            facts |= {("default", way, ast.unparse(default)) for way in ways}
    facts |= {("takes", "*")} if given.vararg else set()
    facts |= {("takes", "**")} if given.kwarg else set()
    return facts, required


def is_compatible(released, current):
    """Whether code written for the first description works with the second."""
    if not (released.startswith("def ") and current.startswith("def ")):
        if released.startswith("value "):
            return released == current
        return set(released.split()) <= set(current.split())
    old_facts, old_required = calls_allowed_by(released.removeprefix("def "))
    new_facts, new_required = calls_allowed_by(current.removeprefix("def "))
    was_required = all(any(old <= new for old in old_required) for new in new_required)
    return old_facts <= new_facts and was_required
