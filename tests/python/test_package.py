import ast
import importlib.metadata
import inspect
import subprocess
import sys
from pathlib import Path

import loadstone
from loadstone import _native


def test_nothing_heavy_is_imported_until_it_is_asked_for(run_python, model, tmp_path):
    heavy = ["torch", "mlx", "jax", "transformers", "safetensors", "tqdm", "ml_dtypes"]
    # Empty stand-ins, so that an import which tolerates their absence shows too.
    for name in heavy:
        (tmp_path / f"{name}.py").touch()
    code = """
        import io, sys
        sys.path.insert(0, sys.argv[2])
        import loadstone, loadstone.safetensors.numpy
        loadstone.save(io.BytesIO(), loadstone.load(sys.argv[1]))
        print(*sys.modules)
    """
    assert set(run_python(code, model, tmp_path).split()) & set(heavy) == set()


def test_bfloat16_needs_no_import_by_the_caller(run_python, model):
    code = "import sys, loadstone; print(loadstone.load(sys.argv[1], dtype='BF16')['h.0.q'].dtype)"
    assert run_python(code, model) == "bfloat16\n"


def test_the_command_is_installed_and_the_versions_agree():
    command = Path(sys.executable).with_name("loadstone")
    assert loadstone.__version__ == importlib.metadata.version("loadstone")
    assert loadstone.__version__ in subprocess.check_output([command, "--version"], text=True)


def test_everything_public_has_a_docstring():
    public = [getattr(loadstone, name) for name in loadstone.__all__]
    for owner in (loadstone.Checkpoint, loadstone.Writer, loadstone.ModelWeights, loadstone.Module):
        public += [each for name, each in inspect.getmembers(owner) if not name.startswith("_")]
    assert [each for each in public if not each.__doc__] == []


def compare_with_stub(owner, body):
    declared = {
        node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
    real = {name for name in vars(owner) if not name.startswith("__") or name in declared}
    assert real == set(declared)
    for name, node in declared.items():
        member = getattr(owner, name)
        if isinstance(node, ast.ClassDef):
            compare_with_stub(member, node.body)
        elif not isinstance(member, property):
            [(signature, *_)] = member.__nb_signature__
            parameters = signature[: signature.rindex(") -> ")].partition("(")[2].split(", ")
            count = sum(each == "self" or each.startswith("arg") for each in parameters)
            assert count == len(node.args.posonlyargs + node.args.args), signature


def test_the_stub_has_the_modules_names_and_numbers_of_arguments():
    stub = Path(loadstone.__file__).with_name("_native.pyi")
    compare_with_stub(_native, ast.parse(stub.read_text()).body)
