"""Button inputs: a GPIO pin or the Enter key."""

import asyncio
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from hearth_satellite.errors import UserError
from hearth_satellite.state_machine import SatelliteStateMachine

DEBOUNCE_SECONDS = 0.03


@contextmanager
def attach_gpio_button(pin: int, state_machine: SatelliteStateMachine) -> Iterator[None]:
    """Handle a button wired between `pin` (BCM numbering) and ground."""
    loop = asyncio.get_running_loop()
    try:
        import gpiozero
    except ImportError:
        raise UserError("--gpio needs gpiozero. See docs/satellite.md for how to install it.") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # gpiozero warns for each unavailable pin backend
            button = gpiozero.Button(pin, bounce_time=DEBOUNCE_SECONDS)
    except (gpiozero.GPIOZeroError, OSError) as error:
        raise UserError(f"GPIO {pin} cannot be used: {error} It requires lgpio and the gpio group.") from None
    with button:
        button.when_pressed = lambda: loop.call_soon_threadsafe(state_machine.press_button)
        button.when_released = lambda: loop.call_soon_threadsafe(state_machine.release_button)
        yield


@contextmanager
def attach_enter_key(state_machine: SatelliteStateMachine) -> Iterator[None]:
    """Treat each Enter as a tap, because a terminal reports no key release."""
    loop, stdin_fd = asyncio.get_running_loop(), sys.stdin.fileno()

    def on_readable() -> None:
        if os.read(stdin_fd, 4096):
            state_machine.press_button()
            state_machine.release_button()
        else:
            loop.remove_reader(stdin_fd)

    loop.add_reader(stdin_fd, on_readable)
    try:
        yield
    finally:
        loop.remove_reader(stdin_fd)
