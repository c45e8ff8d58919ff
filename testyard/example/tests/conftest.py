import faulthandler
import signal
import sys

import pytest
from pantry.store import Pantry

faulthandler.register(signal.SIGUSR1, file=sys.__stderr__)


@pytest.fixture
def pantry():
    return Pantry()
