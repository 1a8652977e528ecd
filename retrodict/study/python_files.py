"""Python files that a study names."""

import ast
import contextlib
import re
import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from metaheuristics.support.errors import InputError

_OURS = ("metaheuristics", "nn_da", "inverse", "hardware", "retrodict")
_READER = re.compile(r"\b(load|read|genfromtxt|fromfile|open_)\w*$")


def with_local_imports(file: Path) -> list[Path]:
    """The file, and the user's own modules that it imports, directly or through each other."""
    files = [file]
    for source in files:
        for name in _imported_names(source):
            files += [path for path in _sources(name, file.parent) if path not in files]
    return files


def _sources(name: str, folder: Path) -> list[Path]:
    """The files of a module or package that is in the folder, or else under development."""
    if name in sys.stdlib_module_names or name in _OURS:
        return []
    found = PathFinder.find_spec(name, [str(folder)])
    if found is None or found.origin is None:
        with contextlib.suppress(ImportError, ValueError):
            found = find_spec(name) or found
    if found is None or not (found.origin or found.submodule_search_locations):
        return []
    roots = [Path(root) for root in found.submodule_search_locations or [str(found.origin)]]
    own = [root for root in roots if not {"site-packages", "dist-packages"} & set(root.parts)]
    files = [file for root in own for file in (root, *sorted(root.rglob("*.py")))]
    return [file for file in files if file.is_file()]


def loaded_files(file: Path) -> list[Path]:
    """The files beside it that a module reads as it is imported, as in `K = np.loadtxt("k.txt")`.

    What functions read is left out, since they may have written it themselves.
    """
    names = []
    for statement in _parse(file).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.With):
            nodes = list(ast.walk(statement))
            calls = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
            if any(map(_READER.search, calls)):
                names += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    paths = [file.parent / name for name in names if len(name) < 200]
    return [path for path in paths if path.is_file()]


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])  # whoever runs the file will say what is wrong with it


def _imported_names(file: Path) -> list[str]:
    names = []
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return [name.partition(".")[0] for name in names]


def run_file(file: Path) -> ModuleType:
    """Run a file as a module that can import its neighbours, and whose code travels by value."""
    import cloudpickle

    local = with_local_imports(file)
    module = ModuleType(f"study_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        with contextlib.chdir(file.parent):
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    # Workers on other machines do not have these files.
    names = {str(path) for path in local if path.is_relative_to(file.parent)}
    for loaded in list(sys.modules.values()):
        if isinstance(loaded, ModuleType) and vars(loaded).get("__file__") in names:
            cloudpickle.register_pickle_by_value(loaded)
    return module
