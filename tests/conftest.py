import gc
import os
import tempfile

from tests.support import INFERENCE_CACHE_VARIABLE

gc.set_threshold(50_000)  # at the default, collections take much of the time of importing the libraries


def pytest_configure(config):
    is_worker = hasattr(config, "workerinput")
    if not is_worker:  # xdist's workers inherit the variable
        directory = tempfile.TemporaryDirectory(prefix="hearth-inference-")
        config.add_cleanup(directory.cleanup)
        os.environ[INFERENCE_CACHE_VARIABLE] = directory.name
    if is_worker or not config.option.numprocesses:  # xdist's controller runs no test, so it imports less
        config.pluginmanager.import_plugin("tests.support.fixtures")
        config.pluginmanager.import_plugin("tests.support.tiers")
