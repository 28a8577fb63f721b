"""Which columns a Python expression uses. formulaic's own answer misses those in ``poly(x, 2)``."""

import ast
import re

_MODULES = ("np", "contr")


class Expression:
    """Columns may be in backticks, and ``&`` and ``|`` bind loosely, as they do in pandas."""

    def __init__(self, text: str) -> None:
        self._quoted: dict[str, str] = {}
        source = re.sub(r"""`.*?`|".*?"|'.*?'|[&|]""", self._respell, text)
        self.tree = ast.parse(source.strip(), mode="eval")

    def columns(self, node: ast.AST | None = None) -> list[str]:
        """Those in the whole expression, or in one part of it."""
        nodes = list(ast.walk(node or self.tree))
        functions = {each.func for each in nodes if isinstance(each, ast.Call)}
        names = [each.id for each in nodes if isinstance(each, ast.Name) and each not in functions]
        return list(dict.fromkeys(self._quoted.get(x, x) for x in names if x not in _MODULES))

    def functions(self) -> set[str]:
        return {ast.unparse(x.func) for x in ast.walk(self.tree) if isinstance(x, ast.Call)}

    def _respell(self, part: re.Match[str]) -> str:
        if part[0].startswith("`"):
            stand_in = f"_{len(self._quoted)}_"
            self._quoted[stand_in] = part[0][1:-1]
            return stand_in
        return {"&": " and ", "|": " or "}.get(part[0], part[0])
