import shutil
import subprocess

import pytest


@pytest.fixture
def icarus(tmp_path):
    """Runs Verilog files in Icarus, a simulator that shares no code with the tools of a build."""
    if shutil.which("iverilog") is None:
        pytest.skip("needs iverilog")

    def run(folder, *arguments):
        program = tmp_path / "testbench"
        subprocess.run(["iverilog", "-o", program, *arguments], cwd=folder, check=True)
        return subprocess.run(["vvp", program], cwd=folder, capture_output=True, text=True)

    return run
