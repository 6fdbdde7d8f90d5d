import pytest

from gateway.fleet.updates import release
from tests.support.firmware_simulator import FirmwarePublisher, SimulatedBoard, compile_clock_library


@pytest.fixture(scope="session")
def signing_key():
    return release.generate_key()


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    return compile_clock_library(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def publisher(hub, signing_key):
    return FirmwarePublisher(hub, signing_key)


@pytest.fixture
def make_board(tmp_path, clock_library):
    boards = []

    def create_board(**options):
        boards.append(SimulatedBoard(tmp_path / f"board {len(boards)}", clock_library, **options))
        return boards[-1]

    yield create_board
    for board in boards:
        board.power_off()


@pytest.fixture
def board(make_board):
    return make_board()
