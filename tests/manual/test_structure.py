"""The package's shape: imports point one way, and the reference lists every public name."""

import ast
import graphlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxprice as jp

ROOT = Path(__file__).parents[2]
# A package may import from its own level and from later ones. It is the table of docs/architecture.md.
LEVELS = [
    {"cli", "__main__"},
    {"paper"},
    {"report"},
    {"study"},
    {"tuning", "testing", "gym"},
    {"simulation"},
    {"hosted"},
    {"stored_policy"},
    {"logs"},
    {"engine"},
    {"execution"},
    {"policies"},
    {"markets"},
    {"estimators", "kernels"},
    {"randomness"},
    {"compiling"},
    {"identity"},
    {"core"},
]
LEVEL = {package: number for number, packages in enumerate(LEVELS) for package in packages}


def imported_names(path):
    """Also those inside a function, or for the type checker alone."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_packages(path):
    return [name.split(".")[1] for name in imported_names(path) if name.startswith("jaxprice.")]


def imports():
    for path in (ROOT / "jaxprice").rglob("*.py"):
        package = path.relative_to(ROOT).with_suffix("").parts[1]
        if package != "__init__":
            yield from ((path, package, other) for other in imported_packages(path) if other != "__version__")


def test_imports_point_down():
    upward = [(str(path), other) for path, package, other in imports() if LEVEL[other] < LEVEL[package]]
    assert upward == []


def test_no_modules_import_each_other():
    paths = (path.relative_to(ROOT) for path in (ROOT / "jaxprice").rglob("*.py"))
    modules = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported_names(ROOT / path)}
        for module, path in modules.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def test_no_policy_imports_a_market_but_for_a_noise_law_that_it_is_told():
    names = (name for path in (ROOT / "jaxprice" / "policies").rglob("*.py") for name in imported_names(path))
    assert all(
        name.startswith("jaxprice.markets.noise") for name in names if name.startswith("jaxprice.markets")
    )


def test_the_command_line_starts_without_jax():
    code = "import sys, jaxprice.cli; jaxprice.cli.make_app(); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", jp.__all__)
def test_every_public_name_is_in_the_reference(name):
    reference, found = (ROOT / "docs" / "reference.md").read_text(), getattr(jp, name)
    heading = f"## `jp.{name}`\n" if hasattr(found, "__all__") else "## `jp`\n"
    assert heading in reference
    section = reference.split(heading)[1].split("\n## ")[0]
    assert [one for one in getattr(found, "__all__", [name]) if not re.search(rf"`{one}\b", section)] == []


def test_the_papers_map_names_code_that_exists_and_each_numbered_part_names_itself():
    page = (ROOT / "docs" / "paper-map.md").read_text().split("## Departures")[0]
    rows = [line.split("|")[1:-1] for line in page.splitlines() if re.match(r"\|.*`\w+\.\w", line)]
    assert len(rows) > 15
    for row in rows:
        packages = ["jaxprice", "jaxprice", "benchmarks.reference"]
        names = [
            f"{package}.{name}"
            for package, cell in zip(packages, row, strict=False)
            for name in re.findall("`(.*?)`", cell)
        ]
        found = [pkgutil.resolve_name(name) for name in names]
        if part := re.match(r" (Algorithm \d|eq\. \(\d+\))", row[0]):
            assert part[1].lower() in found[0].__doc__.lower()


def test_the_architecture_lists_the_packages_in_their_order():
    table = (ROOT / "docs" / "architecture.md").read_text().split("\n## ")[0]
    listed = [
        name
        for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
        for name in re.findall(r"`(\w+)", cell)
    ]
    assert set(listed) == set(LEVEL) - {"__main__"} and listed == sorted(listed, key=LEVEL.get)


def test_links_between_pages_lead_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = [
        f"{page.name} links to {file}#{anchor}"
        for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
        for target in [page.parent / file if file else page]
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
