"""Imports a project's evals under a package name of their own, with each `assert` made a check.

The project never goes on `sys.path`, where its `evals` would hide the server's.
"""

import ast
import importlib
import itertools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.sdk.evals.check_results import Assertion

_PREFIX = "_agentserve_evals_"
# No author's name can be these.
_CLASS, _INSTANCE = "@Assertion", "@assertion"

_numbers = itertools.count(1)


class EvalFiles(Snapshot):
    def __init__(self, root: Path, report: ProblemReport) -> None:
        self.root, self.report, self.files = root, report, {}
        for path in self._walk(root / "evals", frozenset()) if (root / "evals").is_dir() else ():
            try:
                if path.suffix in (".py", ".toml"):
                    self.files[self._name(path)] = path.read_bytes()
            except OSError as error:
                report.error(self._name(path), None, f"cannot be read: {error.strerror}")


class EvalModules(Modules):
    """The package stands for the project's root, so `from ..agent.lib.x import y` works."""

    def __init__(self, files: EvalFiles) -> None:
        self.snapshot = self._whole = files
        self.package = f"{_PREFIX}{next(_numbers)}"
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(files.root)]
        sys.modules[self.package] = module_from_spec(spec)
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)
        importlib.invalidate_caches()

    def load(self, file: str) -> ModuleType | None:
        with self.reporting(file):
            name = file.removesuffix(".py").replace("/", ".")
            return importlib.import_module(f"{self.package}.{name}")
        return None

    def _describe_error(self, error: BaseException) -> str:
        if isinstance(error, ModuleNotFoundError):
            top = (error.name or "").partition(".")[0]
            if top in ("agent", "evals") or f"evals/{top}.py" in self.snapshot.files:
                advice = "from ._shared import x, or from ..agent.lib.x import y"
                return f"{error}; import the project's own files relatively: {advice}"
        return super()._describe_error(error).replace("'agent.", "'")


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_finder = _Finder()


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str | None) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        if self.name.split(".")[1] == "evals":
            tree = ast.fix_missing_locations(_Asserts(self.path).visit(tree))
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, _CLASS, Assertion)
        super().exec_module(module)


class _Asserts(ast.NodeTransformer):
    """Makes `assert a < b, why` read:

    it = Assertion("a < b")
    if it.saw("a", a) < it.saw("b", b): it.held()
    else: raise it.failed(why)
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        if isinstance(node.test, ast.Tuple) and node.test.elts:
            message = "this assert is always true: remove its parentheses"
            raise SyntaxError(message, (self._path, node.lineno, 1, ""))
        made = ast.Call(ast.Name(_CLASS, ast.Load()), [ast.Constant(ast.unparse(node.test))], [])
        held = ast.Expr(_call("held"))
        failed = ast.Raise(_call("failed", *filter(None, [node.msg])), None)
        statements = [
            ast.Assign([ast.Name(_INSTANCE, ast.Store())], made),
            ast.If(_watched(node.test), [held], [failed]),
        ]
        for statement in statements:
            statement.lineno = statement.end_lineno = node.lineno
        return statements


def _watched(node: ast.expr) -> ast.expr:
    match node:
        case ast.Constant():
            return node
        case ast.BoolOp():
            return ast.BoolOp(node.op, [*map(_watched, node.values)])
        case ast.UnaryOp(op=ast.Not()):
            return ast.UnaryOp(node.op, _watched(node.operand))
        case ast.Compare():
            return ast.Compare(_watched(node.left), node.ops, [*map(_watched, node.comparators)])
    source = ast.Constant(ast.unparse(node))
    method = node.func if isinstance(node, ast.Call) else None
    # Of `t.reply.startswith("x")`, the reply is what a reader wants to see.
    if isinstance(method, ast.Attribute) and not isinstance(method.value, ast.Name):
        method.value = _watched(method.value)
    return _call("saw", source, node)


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(_INSTANCE, ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])
