"""The package's import graph, and the effects of importing it."""

import ast
import graphlib
import sys

from tests.helpers import ROOT, run_subprocess

# A subpackage may import only from earlier layers, so nothing but __main__ imports cli.
LAYERS = [
    {"errors", "system"},
    {"io"},
    {"config", "nets"},
    {"runs", "inference"},
    {"data"},
    {"measure"},
    {"metrics"},
    {"training", "inspection"},
    {"studies"},
    {"cli"},
    {"__main__"},
]
SYNTAX_TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in ROOT.glob("crackseg/**/*.py")
}


def find_imports(module):
    """Return the modules that `module` imports at any scope, except the top-level package."""
    imports = set()
    for node in ast.walk(SYNTAX_TREES[module]):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imports |= {name if name in SYNTAX_TREES else node.module for name in names}
    return imports - {"crackseg"}


def get_subpackage(module):
    return module.split(".")[1]


def get_layer_index(module):
    [index] = (index for index, layer in enumerate(LAYERS) if get_subpackage(module) in layer)
    return index


def test_subpackages_import_only_from_lower_layers():
    violations = [
        (module, imported)
        for module in SYNTAX_TREES.keys() - {"crackseg"}
        for imported in find_imports(module) & SYNTAX_TREES.keys()
        if get_subpackage(imported) != get_subpackage(module)
        and get_layer_index(imported) >= get_layer_index(module)
    ]
    assert not violations


def test_import_graph_is_acyclic():
    graph = {module: find_imports(module) & SYNTAX_TREES.keys() for module in SYNTAX_TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == SYNTAX_TREES.keys()


def test_package_does_not_import_checkout_only_modules():
    imported = {name.split(".")[0] for module in SYNTAX_TREES for name in find_imports(module)}
    assert not imported & {"benchmarks", "tests", "tools"}


def test_inference_scoring_and_reports_do_not_import_torch():
    modules = """
        inference.pipeline inspection.pipeline data.validation.dataset
        metrics.directories studies.report
    """
    imports = ", ".join(f"crackseg.{name}" for name in modules.split())
    result = run_subprocess(
        f"import sys, {imports}; print(*sys.modules)", program=[sys.executable, "-c"]
    )
    assert "numpy" in result.stdout.split(), result.stderr
    assert not {"torch", "lightning"} & set(result.stdout.split())


def is_terminal_io(node):
    """SUPPRESS is exempt, since the LightningCLI passes it to its config parser."""
    match node:
        case ast.Name("print") | ast.ImportFrom("argparse"):
            return True
        case ast.Attribute(ast.Name("argparse"), name):
            return name != "SUPPRESS"
    return False


def test_only_the_cli_prints_and_parses_arguments():
    violations = [
        module
        for module, tree in SYNTAX_TREES.items()
        if not module.startswith("crackseg.cli") and any(map(is_terminal_io, ast.walk(tree)))
    ]
    assert not violations


def test_importing_changes_no_process_settings_and_enables_no_telemetry():
    result = run_subprocess(*SYNTAX_TREES, program=[sys.executable, "-m", "tests.import_probe"])
    assert result.exit_code == 0, result.stderr
