"""Boot loader: runs the selected slot under a watchdog. Updates never replace this file or `slots.py`."""

import sys
import time

import machine
from slots import Slots, read

AT_THE_PROMPT_MS = 86_400_000  # the watchdog cannot be disabled, only given a long timeout


def start() -> None:
    settings = read("/device.json")
    watchdog = machine.WDT(timeout=int(settings["watchdog_seconds"] * 1000))
    slots, began = Slots(), time.ticks_ms()
    slots.choose(hung=machine.reset_cause() == machine.WDT_RESET)

    def feed() -> None:
        """Feed the watchdog, or roll back and reset if a trial boot has exceeded `trial_seconds`."""
        if slots.on_trial and time.ticks_diff(time.ticks_ms(), began) > settings["trial_seconds"] * 1000:
            slots.fault("it did not reach the hub")
            machine.reset()
        watchdog.feed()

    print("starting", slots.running["version"] + (" on trial" if slots.on_trial else ""))
    sys.path.insert(0, slots.running["folder"])
    try:
        from wearable import app

        app.main(settings, slots, feed)  # returning requests a reboot
    except (Exception, SystemExit) as error:
        sys.print_exception(error)
        slots.fault(f"it crashed: {error!r}")


try:
    start()
except KeyboardInterrupt:  # interrupted over the serial port, for example to flash the board
    machine.WDT(timeout=AT_THE_PROMPT_MS)
else:
    machine.reset()
