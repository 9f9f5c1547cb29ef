"""Hash the code that a job runs, because Snakemake does not detect changes in imported modules.

Imports are found by parsing, so nothing is executed. A `module` is a dotted name, or the path of a
plugin file.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from secondguess.core.registry import FIGURES, is_plugin_path
from secondguess.core.user_code import read_sources

TEMPLATE_SUFFIXES = (".html", ".css")
BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


@cache
def compute_fingerprint(*modules: str) -> str:
    """Return 16 hexadecimal digits that change with the code of `find_dependencies(*modules)`.

    Comments, docstrings and formatting do not count. A module's templates do: they are the files
    beside it that share its stem, such as `page.html` for `page.py`.
    """
    digests = sorted(_parse_module(module).digest for module in find_dependencies(*modules))
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:16]


@cache
def find_imported_packages(module: str) -> set[str]:
    """Return the top-level packages that any of `find_dependencies(module)` imports."""
    return {
        package
        for dependency in find_dependencies(module)
        for package in _parse_module(dependency).packages
    }


def find_dependencies(*modules: str) -> set[str]:
    """Return `modules` and all that they import, transitively, from secondguess or user code.

    Lazy imports count, in functions or in a package's stub. Third-party libraries are not followed.
    """
    pending = list(modules)
    for module in modules:
        if not module.startswith("secondguess.") and (path := _find_source_file(module)):
            pending += map(str, read_sources(path))
    dependencies = set()
    while pending:
        if (module := pending.pop()) not in dependencies:
            dependencies.add(module)
            pending += _parse_module(module).dependencies
    return dependencies


class _ParsedModule(NamedTuple):
    digest: str
    dependencies: set[str]
    """The modules that it imports from secondguess or from its own top-level package."""
    packages: set[str]
    """The top-level package of everything that it imports."""


@cache
def _parse_module(module: str) -> _ParsedModule:
    path = _find_source_file(module)
    if path is None:  # an extension module
        return _ParsedModule(module, set(), set())
    tree = ast.parse(path.read_bytes())
    _remove_docstrings(tree)
    sha256 = hashlib.sha256(ast.unparse(tree).encode())
    for sibling in sorted(path.parent.glob(f"{path.stem}.*")):
        if sibling.suffix in TEMPLATE_SUFFIXES:
            sha256.update(sibling.read_bytes())

    is_package = path.stem == "__init__"
    names = set(_iter_imported_names(tree, module, is_package))
    if is_package and (stub_path := path.with_suffix(".pyi")).is_file():  # lazy_loader's imports
        names.update(_iter_imported_names(ast.parse(stub_path.read_bytes()), module, is_package))
    followed_packages = {"secondguess", _get_top_level_package(module)}
    dependencies = {
        name
        for name in names
        if _get_top_level_package(name) in followed_packages and _find_source_file(name)
    }
    # This package only lists the default figures, and a job that uses them gets them as arguments.
    dependencies.discard(FIGURES.package)
    return _ParsedModule(sha256.hexdigest(), dependencies, set(map(_get_top_level_package, names)))


def _iter_imported_names(tree: ast.AST, module: str, is_package: bool) -> Iterator[str]:
    """Yield the absolute name of all that `tree` imports, whether or not it is a module.

    The relative imports of a plugin file are skipped, because `read_sources` follows them.
    """
    package = module if is_package else module.rpartition(".")[0]
    for node in chain.from_iterable(_iter_blocks(tree)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not (node.level and is_plugin_path(module)):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _get_top_level_package(module: str) -> str:
    return module.partition(".")[0]


@cache
def _find_source_file(module: str) -> Path | None:
    """Return the source file of `module`, or None if it has none, without importing a parent."""
    if is_plugin_path(module):
        return Path(module)
    top_level_package, *submodules = module.split(".")
    if (spec := find_spec(top_level_package)) is None:
        return None
    bases = [Path(root, *submodules) for root in spec.submodule_search_locations or []]
    candidates = [
        file for base in bases for file in (base / "__init__.py", base.with_suffix(".py"))
    ]
    if spec.origin and not submodules:
        candidates.append(Path(spec.origin))
    return next((file for file in candidates if file.suffix == ".py" and file.is_file()), None)


def _remove_docstrings(tree: ast.Module) -> None:
    for block in _iter_blocks(tree):
        block[:] = [
            node
            for node in block
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        ]


def _iter_blocks(node: ast.AST) -> Iterator[list[ast.AST]]:
    """Yield each list of statements in `node`. Unlike `ast.walk`, this visits no expression."""
    for field in BLOCK_FIELDS:
        if block := getattr(node, field, None):
            yield block
            for child in block:
                yield from _iter_blocks(child)
