"""Finding and building the class that a `_target_` names, and reading its source code."""

import ast
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from vinn_cli.config.base import CustomConfig
from vinn_cli.utils.environment import filled_from_environment
from vinn_cli.utils.errors import UserError, blaming

# These libraries' versions are recorded instead of their source, so an upgrade orphans no run.
_LIBRARIES = {"torch", "vinn_cli", *sys.stdlib_module_names}


def add_import_paths(config_dir: Path | None, code_dir: Path | None = None) -> None:
    """Add the config folder, its parent and the current folder to Python's import path.

    `code_dir` holds the code of a run that is being repeated, so it comes before all others.
    """
    if code_dir and str(code_dir) not in sys.path:
        sys.path.insert(0, str(code_dir))
    folders = [config_dir, config_dir.parent, Path.cwd()] if config_dir else [Path.cwd()]
    sys.path += [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]


def find(target: str) -> Any:
    try:
        with blaming("importing it"):
            found = pkgutil.resolve_name(target)
    except UserError as error:
        raise UserError(
            f"cannot find _target_ {target}: {error}. Expected MODULE.CLASS, with the "
            "module installed, or in the current folder, or in or beside --config-dir"
        ) from None
    if not callable(found):
        raise UserError(f"_target_ {target} is a {type(found).__name__}; expected a class")
    return found


def arguments_of(section: CustomConfig) -> dict[str, Any]:
    return filled_from_environment(section.options())


def built(section: CustomConfig, **ours: Any) -> Any:
    build, keys = find(section.target), arguments_of(section)
    with blaming(f"{section.target}({', '.join([*ours, *keys])})"):
        return build(**ours, **keys)


def source_of(target: str) -> list[str]:
    """Return the source of the target's module, and of those that define it and its bases."""
    return [_text_of(Path(inspect.getfile(module))) for module in _modules_of(target)]


def imported_source_of(target: str) -> list[str]:
    """Return the source of the user's other modules that the target imports, at any depth.

    Installed packages are left out.
    """
    named = {Path(inspect.getfile(module)).resolve() for module in _modules_of(target)}
    roots = _users_roots()
    found, waiting = set(named), [file for file in named if not _is_installed(file)]
    while waiting:
        file = waiting.pop()
        imported = _imported_by(file, Path(file.anchor), roots)
        new = {found_file.resolve() for found_file, _ in imported} - found
        found, waiting = found | new, [*waiting, *new]
    return sorted(filter(None, map(_text_of, found - named)))


def files_of(target: str) -> dict[str, Path]:
    """Return the user's files that importing the target runs, by their paths on the import path.

    Installed packages are left out.
    """
    roots, waiting = _users_roots(), []
    for module in _modules_of(target):
        file, parts = Path(inspect.getfile(module)).resolve(), module.__name__.split(".")
        if not _is_installed(file):
            root = file.parents[len(parts) if file.stem == "__init__" else len(parts) - 1]
            roots.append(root)  # an editable package is found without being on the path
            waiting += _files_on_the_way(parts, [root])
    found: dict[str, Path] = {}
    while waiting:
        file, place = waiting.pop()
        if (name := file.relative_to(place).as_posix()) not in found:
            found[name] = file
            waiting += _imported_by(file, place, roots)
    return found


def _users_roots() -> list[Path]:
    return [root for root in map(_resolved, sys.path) if not _is_installed(root)]


def _modules_of(target: str) -> list[ModuleType]:
    found = find(target)
    names = {getattr(base, "__module__", "") for base in getattr(found, "__mro__", [found])}
    names.add(target.replace(":", ".").rpartition(".")[0])
    modules = sorted(n for n in names & sys.modules.keys() if n.partition(".")[0] not in _LIBRARIES)
    return [sys.modules[name] for name in modules]


def imported_files() -> dict[str, str]:
    """Return the file of each module that has been imported from one, by the module's name."""
    modules = {name: vars(m) for name, m in sys.modules.copy().items() if isinstance(m, ModuleType)}
    return {name: found["__file__"] for name, found in modules.items() if found.get("__file__")}


def content_of(file: Path) -> bytes:
    """Return a file's source as it was when first read after its import.

    A process that runs many jobs keeps the classes that it imported, even if the file is edited.
    """
    for name, imported in imported_files().items():
        if imported.endswith(file.name) and _resolved(imported) == file.resolve():
            # A reloaded module gets a new spec.
            kept = vars(sys.modules[name].__spec__ or sys.modules[name])
            return kept.setdefault("_vinn_source", file.read_bytes())
    return file.read_bytes()


def _text_of(file: Path) -> str:
    return b"\n".join(content_of(file).splitlines()).hex()


def _resolved(folder: str) -> Path:
    return Path(folder).resolve()


def _is_installed(path: Path) -> bool:
    is_pythons = path.is_relative_to(_resolved(sysconfig.get_path("stdlib")))
    return is_pythons or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _imported_by(file: Path, own_root: Path, roots: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield the files that a file imports, each with its root on the import path.

    Parsing it also finds imports inside functions.
    """
    try:
        statements = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):  # it is compiled, or importing it will report the error
        return
    for statement in statements:
        names, places = [], roots
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names = [f"{statement.module or ''}.{alias.name}" for alias in statement.names]
            places = [*file.parents[statement.level - 1 :]][:1] if statement.level else roots
        for parts in (name.strip(".").split(".") for name in names):
            if places is not roots or parts[0] not in _LIBRARIES:
                for imported, place in _files_on_the_way(parts, places):
                    root = place if places is roots else own_root
                    if imported.is_relative_to(root):
                        yield imported, root


def _files_on_the_way(parts: list[str], places: list[Path]) -> list[tuple[Path, Path]]:
    """Return the files that an import runs, each with the first place that has any.

    Importing a.b runs both a/__init__.py and a/b.py.
    """
    for place in places:
        steps = [place.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)]
        files = [file for step in steps for file in (step / "__init__.py", Path(f"{step}.py"))]
        if found := [(file, place) for file in files if file.is_file()]:
            return found
    return []
