"""Fail if two modules of a crate use each other, directly or by way of others.

Modules are compared with their siblings, each with all that it contains. A name that a module re-exports
counts as a use of the module that defines it. Tests may use anything.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ItemPath = tuple[str, ...]

NOT_CODE = re.compile(r'''//[^\n]*|r(#*)"(?s:.*?)"\1|'(?:[^'\\]|\\.)'|"(?s:[^"\\]|\\.)*"''')
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"\buse ([^;]+);")
QUALIFIED = re.compile(r"\b\w+(?:::\w+)+")


def leaves(tree: str) -> Iterator[tuple[str, ItemPath]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[ItemPath] = [()]
    for path, alias, end in re.findall(r"([\w:*]*)(?: as (\w+))?\s*([{},]|$)", tree):
        whole = prefixes[-1] + tuple(filter(None, path.split("::")))
        if end == "{":
            prefixes.append(whole)
            continue
        if path:
            whole = whole[:-1] if path == "self" else whole
            yield alias or whole[-1], whole
        if end == "}":
            prefixes.pop()


class Crate:
    def __init__(self, source: Path) -> None:
        self.imports: dict[ItemPath, dict[str, ItemPath]] = {}
        self.paths: dict[ItemPath, list[ItemPath]] = {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            if {"tests", "testing", "main"} & set(parts):
                continue
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            code = INLINE_TESTS.sub("", NOT_CODE.sub("", file.read_text(encoding="utf-8")))
            self.imports[module] = dict(leaf for tree in USE.findall(code) for leaf in leaves(tree))
            qualified = [tuple(path.split("::")) for path in QUALIFIED.findall(USE.sub("", code))]
            self.paths[module] = [*self.imports[module].values(), *qualified]

    def home(self, module: ItemPath, path: ItemPath) -> ItemPath:
        """The module that defines what `path` names in `module`; that module for another crate's item."""
        for place, name in enumerate(path):
            imported = self.imports.get(module, {}).get(name)
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.imports:
                module = (*module, name)
            elif imported and imported[0] != name:
                return self.home(module, imported + path[place + 1 :])
            elif name != "self":
                break
        return module

    def cycles(self) -> Iterator[str]:
        siblings: dict[ItemPath, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for module, paths in self.paths.items():
            for used in (self.home(module, path) for path in paths):
                for depth, (own, other) in enumerate(zip(module, used, strict=False)):
                    if own != other:
                        siblings[module[:depth]][own].add(other)
                        break
        for parent, uses in siblings.items():
            try:
                TopologicalSorter(uses).prepare()
            except CycleError as error:
                yield " uses ".join("::".join((*parent, name)) for name in reversed(error.args[1]))


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sources = [library.parent for pattern in ("src/lib.rs", "*/src/lib.rs") for library in root.glob(pattern)]
    cycles = [
        f"{source.relative_to(root)}: {cycle}" for source in sources for cycle in Crate(source).cycles()
    ]
    print(*cycles, sep="\n", end="\n" if cycles else "")
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())
