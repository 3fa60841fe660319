import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
VOCABULARIES = ROOT / ".cache" / "vocabularies"  # which `make interop` fills

# A shell's background job ignores Ctrl-C, and so would every process that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test files, which is kept beside the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test files in ../shared/data are absent")
    return folder
