import signal
import time

import pytest

from qe_ray.errors import RunError
from qe_ray.lease import POLL_SECONDS
from qe_ray.storage import Location
from qe_ray.training.folder import lease


@pytest.fixture
def in_background():
    """A script starts `command &` with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_background_driver_ignores_ctrl_c_but_heeds_stop(in_background, tmp_path):
    folder, reached = Location.of(tmp_path), []
    with pytest.raises(KeyboardInterrupt), lease.hold(folder):
        signal.raise_signal(signal.SIGINT)
        reached.append("past Ctrl-C")
        lease.request_stop(folder)
        time.sleep(20 * POLL_SECONDS)
    assert reached and not lease.live_driver(folder)
    assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN


def test_a_driver_whose_run_was_taken_over_stops_and_leaves_the_new_lease(in_background, tmp_path):
    folder, other = Location.of(tmp_path), {"host": "elsewhere", "pid": 1, "born": 0, "renewed": time.time()}
    with pytest.raises(RunError, match="taken over"), lease.hold(folder):
        (folder / "driver.json").write_json(other)
        time.sleep(20 * POLL_SECONDS)
    assert lease.live_driver(folder) == other
