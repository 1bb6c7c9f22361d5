import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    """The folder of made-up runs; see crates/export/examples/sample_traces.rs."""
    folder = tmp_path_factory.mktemp("traces")
    subprocess.run([os.environ["SAMPLE_TRACES"], folder], check=True)
    return folder
