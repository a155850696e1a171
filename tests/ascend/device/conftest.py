import os

import mindspore as ms
import pytest

from tests.ascend.mock_cann import Log


@pytest.fixture
def log():
    """What the mock records from now on."""
    if not os.environ.get("MOCK_CANN_LOG"):
        pytest.skip("only the mock records launches")
    ms.runtime.synchronize()
    log = Log(os.environ["MOCK_CANN_LOG"])
    log.clear()
    return log
