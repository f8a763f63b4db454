"""The Go examples compile. scripts/test-go finds Go and the library, and runs this."""

import re
import subprocess

from manual import ROOT, examples

IMPORT = re.compile(r'^import (".*")$', re.MULTILINE)
ASSUMED = """
var (
	ctx        context.Context
	checkpoint *loadstone.Checkpoint
	tensor     *loadstone.Tensor
	_          = fmt.Println
)
"""


def test_go(tmp_path):
    imports, functions = {'"context"', '"fmt"'}, ""
    for each in examples("go"):
        imports.update(IMPORT.findall(each.text))
        body = IMPORT.sub("", each.text)
        functions += f"func _() error {{\n//line {each.page}:{each.line}\n{body}return nil\n}}\n"
    source = f"package manual\nimport ({';'.join(sorted(imports))})\n{ASSUMED}{functions}"
    (tmp_path / "manual.go").write_text(source)
    module = f"module manual\ngo 1.24\nrequire loadstone v0.0.0\nreplace loadstone => {ROOT}/go\n"
    (tmp_path / "go.mod").write_text(module)
    # With the Go tests' flags, so that nothing is compiled twice.
    subprocess.run(["go", "build", "-race", "."], cwd=tmp_path, check=True)
