"""Definitions of this package as the text of one module, with all that they use."""

import ast
import importlib.util
import re
import sys

from ..subjects.sources import own_names, parsed, text_of

_INNER_IMPORT = re.compile(r"^ +from \.\S* import .*\n+", re.MULTILINE)
_FOR_MYPY = re.compile(r" +# type: ignore\S*")


def _imported_from(module: str, node: ast.ImportFrom) -> str:
    return importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])


def _module_named(module: str, name: str) -> str | None:
    """The one that `from . import NAME` brought in."""
    origin = parsed(module)[1].get(name)
    is_sibling = isinstance(origin, ast.ImportFrom) and origin.level and not origin.module
    return f"{_imported_from(module, origin)}.{name}" if is_sibling and isinstance(origin, ast.ImportFrom) else None


class Inlined:
    def __init__(self) -> None:
        self._plain_imports: set[str] = set()
        self._names_from: dict[str, set[str]] = {}
        self._definitions: dict[tuple[str, str], str] = {}

    def add(self, module: str, name: str) -> None:
        """`module` is named as in a checkout, such as kernels.worker.check."""
        lines, definitions = parsed(module)
        node = definitions.get(name)
        if node is None or (module, name) in self._definitions:
            return
        if isinstance(node, ast.ImportFrom) and node.level:
            self.add(_imported_from(module, node), name)
        elif isinstance(node, ast.ImportFrom):
            self._names_from.setdefault(str(node.module), set()).add(name)
        elif isinstance(node, ast.Import):
            self._plain_imports.add(ast.unparse(node))
        else:
            self._definitions[module, name] = ""
            text = self._with_needs(module, node, text_of(lines, node))
            del self._definitions[module, name]  # Put it back after what it needs.
            self._definitions[module, name] = text

    def _with_needs(self, module: str, node: ast.stmt, text: str) -> str:
        local = own_names(node)
        for part in ast.walk(node):
            if isinstance(part, ast.ImportFrom) and part.level:
                for alias in part.names:
                    self.add(_imported_from(module, part), alias.name)
            elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
                if (name := part.value.id) not in local and (sibling := _module_named(module, name)):
                    self.add(sibling, part.attr)
                    text = re.sub(rf"(?<![\w.]){name}\.{part.attr}\b", part.attr, text)
            elif isinstance(part, ast.Name) and part.id not in local and not _module_named(module, part.id):
                self.add(module, part.id)
        return _FOR_MYPY.sub("", _INNER_IMPORT.sub("", text))

    def imports(self) -> str:
        named = [
            f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(self._names_from.items())
        ]
        lines = [*sorted(self._plain_imports), *named]
        standard = [line for line in lines if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
        return "\n\n".join("\n".join(group) for group in (standard, [line for line in lines if line not in standard]))

    def definitions(self) -> str:
        return "\n\n\n".join(self._definitions.values())
