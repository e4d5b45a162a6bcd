import pytest

from comfy_test.analysis.requirements import read_requirements
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.routes import as_sent, declares_gpu_only, delivered
from tests.unit.host.samples import SAVED, write

FILES = {
    "pyproject.toml": '[project]\nname = "Acme-Nodes"\nclassifiers = ["Environment :: GPU :: NVIDIA CUDA"]\n'
    '[tool.comfy]\nincludes = ["./docs/kept/", "vendor/used"]\n',
    ".comfyignore": "docs/\n*.md\n!README.md\n",
    ".gitmodules": '[submodule "a"]\n\tpath = vendor/used\n[submodule "b"]\n\tpath = vendor/other\n',
    "requirements.txt": "# Größe\nNumPy>=2\npillow\n",
    **dict.fromkeys(
        ["README.md", "src/a.md", "docs/a.png", "docs/kept/b.md", "vendor/used/a.py", "vendor/other/a.py"], ""
    ),
}


@pytest.mark.parametrize("route", ["git", "manager"])
def test_a_clone_holds_everything_under_a_name_that_a_repository_could_have(root, route):
    pack = delivered(open_local(write(root, FILES)), route)
    assert (pack.folder, pack.files, pack.withheld) == ("ComfyUI", tuple(sorted(FILES)), ())


@pytest.mark.parametrize("saved", SAVED)
def test_the_registry_withholds_submodules_and_ignored_files_unless_included(root, saved):
    checkout = open_local(write(root, {name: SAVED[saved](text) for name, text in FILES.items()}))
    pack = delivered(checkout, "registry")
    assert (pack.name, pack.folder) == (root.name, "acme-nodes")
    assert pack.withheld == ("docs/a.png", "src/a.md", "vendor/other/a.py")
    assert declares_gpu_only(checkout)
    assert [line.name for line in read_requirements(checkout.source)] == ["numpy", "pillow"]


@pytest.mark.parametrize("includes", ['"docs/kept"', "['docs\\kept']", '["/docs/kept/b.md"]'])
def test_includes_as_people_spell_them(root, includes):
    write(root, FILES | {"pyproject.toml": f"[tool.comfy]\nincludes = {includes}"})
    withheld = delivered(open_local(root), "registry").withheld
    assert [path for path in withheld if path.startswith("docs")] == ["docs/a.png"]


def test_what_git_ignores_and_includes_names_goes_by_the_registry_alone(root):
    built = ["build/web/app.js", "dist/deep/a.map"]
    pyproject = '[tool.comfy]\nincludes = ["dist", "build/web", "absent", "../outside"]'
    files = {".gitignore": "dist/\nbuild/\n*.map\n", ".comfyignore": "dist/\n", "pyproject.toml": pyproject}
    checkout = open_local(write(root, files | dict.fromkeys([*built, "build/cache.bin", "b.map"], "")))
    published = delivered(checkout, "registry")

    assert (published.files, published.withheld) == (tuple(sorted([*files, *built])), ())
    assert as_sent(checkout, "registry").files.paths == published.files
    assert delivered(checkout, "manager").files == as_sent(checkout, "git").files.paths == tuple(sorted(files))


@pytest.mark.parametrize("pyproject", ["", "[project", "project = 1", '[project]\nname = "../up"'])
def test_with_no_usable_name_the_registry_takes_the_folders(root, pyproject):
    checkout = open_local(write(root, {"pyproject.toml": pyproject}))
    assert delivered(checkout, "registry").folder == "comfyui"
    assert not declares_gpu_only(checkout)
