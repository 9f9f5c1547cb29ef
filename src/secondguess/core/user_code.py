"""Loading a plugin file, together with the user's own modules that it imports.

An import resolves as in a script, first beside the plugin and then on `sys.path`, except that no
file shadows the standard library or an installed package. `sys.path` is never modified.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

Sources = dict[Path, bytes]

_loaded_sources: Sources = {}
"""Each file's content when a plugin last imported it."""
_loaded_names: set[str] = set()
"""The top-level user modules that any plugin has imported."""


def load_plugin(plugin: Path) -> ModuleType:
    """Return the module of the file `plugin`, executed once for each version of its sources."""
    sources = read_sources(plugin)
    specs = {
        name: spec
        for file, source in sources.items()
        for level, name in _list_imports(file, source)
        if not level and "." not in name and (spec := _find_user_spec(name, plugin.parent))
    }
    _evict_stale_modules(specs, sources)
    _finder.specs = specs
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    version = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    return _execute_plugin(plugin, f"secondguess_plugin_{version}")


def read_sources(plugin: Path) -> Sources:
    """Return the content of `plugin` and of each user module that it imports, transitively.

    Nothing is executed: only import statements count, wherever in a file they are.
    """
    sources: Sources = {}
    pending = [plugin]
    while pending:
        if (file := pending.pop()) not in sources:
            sources[file] = file.read_bytes()
            pending += _find_imported_files(file, sources[file], plugin.parent)
    return sources


class _PluginFinder:
    """Finds the top-level user modules of the latest plugin, also for imports inside functions."""

    specs: dict[str, ModuleSpec] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return self.specs.get(name)


_finder = _PluginFinder()


@cache
def _execute_plugin(plugin: Path, module_name: str) -> ModuleType:
    module = ModuleType(module_name)
    module.__file__ = str(plugin)
    module.__package__, module.__path__ = module_name, [str(plugin.parent)]  # for relative imports
    sys.modules[module_name] = module
    exec(compile(plugin.read_bytes(), plugin, "exec"), vars(module))
    return module


def _evict_stale_modules(specs: dict[str, ModuleSpec], sources: Sources) -> None:
    """Forget imported modules after an edit, or if another directory's have the same names."""
    edited = [
        file for file, source in sources.items() if _loaded_sources.get(file, source) != source
    ]
    for file in edited:  # bytecode is validated only by size and whole seconds
        Path(cache_from_source(file)).unlink(missing_ok=True)
    _loaded_sources.update(sources)
    _loaded_names.update(specs)
    is_shadowed = any(
        getattr(sys.modules[name], "__file__", None) != spec.origin
        for name, spec in specs.items()
        if name in sys.modules
    )
    if edited or is_shadowed:
        stale_names = _loaded_names if edited else specs
        for name in [name for name in sys.modules if name.partition(".")[0] in stale_names]:
            del sys.modules[name]


def _find_imported_files(file: Path, source: bytes, plugin_directory: Path) -> Iterator[Path]:
    for level, name in _list_imports(file, source):
        parts = name.split(".")
        if level:
            bases = [directory.joinpath(*parts) for directory in file.parents[level - 1 : level]]
        elif spec := _find_user_spec(parts[0], plugin_directory):
            roots = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
            bases = [Path(root, *parts[1:]) for root in roots]
        else:
            continue
        for base in bases:
            yield from filter(Path.is_file, [base / "__init__.py", Path(f"{base}.py")])


@cache
def _list_imports(file: Path, source: bytes) -> set[tuple[int, str]]:
    """Return the relative level and dotted name of all that may be imported, parents included."""
    imports = []
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = node.module.split(".") if node.module else []
            imports += [(node.level, [*parent, alias.name]) for alias in node.names]
    return {
        (level, ".".join(parts[: index + 1]))
        for level, parts in imports
        for index in range(len(parts))
    }


def _find_user_spec(name: str, plugin_directory: Path) -> ModuleSpec | None:
    """Return the spec of the top-level module `name`, or None if it is absent or a library."""
    if name in ("secondguess", "__main__") or name in sys.stdlib_module_names:
        return None
    if PathFinder.find_spec(name, list(filter(_has_distributions, sys.path))):
        return None
    return PathFinder.find_spec(name, [str(plugin_directory), *sys.path])


@cache
def _has_distributions(directory: str) -> bool:
    return any(Path(directory).glob("*.dist-info"))
