"""Power loss, simulated by SIGKILL during a flash write, in each step of an update."""

import random
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.firmware_simulator import RESET_EXIT_STATUS, FirmwarePublisher, build_release

pytestmark = pytest.mark.system

WORKER_COUNT = 4
STEPS = {"downloading", "unpacking", "unpacked", "counting", "confirming"}


def group_writes_by_step(output):
    """Map each step of a complete update to the (boot index, write number) of its flash writes."""
    steps, boot, step = {}, 0, "counting"
    for line in output.splitlines():
        if write := re.fullmatch(r"flash write (\d+)", line):
            steps.setdefault(step, []).append((boot, int(write[1])))
        elif line.startswith("installed"):
            boot, step = 1, "counting"
        elif line.endswith("on trial"):
            step = "confirming"
        elif line.split()[0] in STEPS:
            step = line.split()[0]
    return steps


def prepare_board(publisher, board):
    """Return a function that restores the board's state from before the update."""
    board.flash_firmware(
        publisher.key, publisher.create_paired_files(), hardware=publisher.hardware
    ).power_on().wait_for_output("checked in")
    board.power_off()
    shutil.copy(board.directory / "flash.img", board.directory / "before.img")
    publisher.publish_release(build_release(publisher.hardware, 2))

    def restore_snapshot():
        shutil.copy(board.directory / "before.img", board.directory / "flash.img")
        (board.directory / "output.log").write_text("")
        board.power_off()
        publisher.start_rollout()

    return restore_snapshot


@pytest.mark.parametrize("cut_count", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_update_completes_after_each_power_cut(hub, signing_key, make_board, cut_count):
    publishers = [FirmwarePublisher(hub, signing_key) for _ in range(WORKER_COUNT)]
    boards = [make_board() for _ in range(WORKER_COUNT)]
    restorers = list(map(prepare_board, publishers, boards, strict=True))
    restorers[0]()
    boards[0].power_on(CUT_AT="-1").wait_for_output("checked in as 2.0")
    boards[0].power_off()
    steps = group_writes_by_step(boards[0].output)
    assert set(steps) == STEPS

    # Sample the steps round-robin, since the steps with few writes are the critical ones.
    rng = random.Random(8)
    shuffled = [rng.sample(writes, len(writes)) for writes in steps.values()]
    ranked = sorted(entry for writes in shuffled for entry in enumerate(writes))
    cuts = [cut for _, cut in ranked[:cut_count]]
    assert len(set(cuts)) == cut_count

    def run_power_cuts(worker):
        publisher, board, resume_count = publishers[worker], boards[worker], 0
        for boot, write in cuts[worker::WORKER_COUNT]:
            restorers[worker]()
            assert not boot or board.boot_once().wait(120) == RESET_EXIT_STATUS
            assert board.boot_once(CUT_AT=str(write)).wait(120) == -signal.SIGKILL, board.output
            board.power_off()
            version = board.power_on().wait_for_output(r"starting (\S+)")[1]
            board.wait_for_output(f"checked in as {version}")
            if version != "2.0":
                board.wait_for_output("checked in as 2.0")
            board.power_off()
            assert "Error" not in board.output and "rejected" not in board.output, board.output
            assert [row["step"] for row in publisher.get_status_rows("devices")] == ["confirmed"]
            resume_count += bool(re.search("downloading from byte [1-9]", board.output))
        return resume_count

    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        assert sum(pool.map(run_power_cuts, range(WORKER_COUNT)))
