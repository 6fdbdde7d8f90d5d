"""Argument parser and entry point of `hearth-satellite`."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from hearth_satellite import __version__
from hearth_satellite.errors import UnpairedError, UserError

UNPAIRED_EXIT_CODE = 78  # EX_CONFIG; the systemd unit does not restart on it


def _build_range_parser(convert: type[float], minimum: int, maximum: int) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        if not minimum <= (value := convert(text)) <= maximum:
            raise argparse.ArgumentTypeError(f"expected a number from {minimum} to {maximum}")
        return value

    return parse_number


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hearth-satellite", description="A voice device for a Hearth hub.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    pair = subparsers.add_parser("pair", help="join a hub")
    invitation_help = "the code or link from `hearth pair invite`, if you have one"
    pair.add_argument("invitation", nargs="*", help=invitation_help)
    pair.add_argument("--hub", metavar="HOST[:PORT]", help="where it is, if mDNS cannot find it")

    run = subparsers.add_parser("run", help="listen, and answer")
    run.add_argument("--microphone", metavar="NAME", help="part of its name, or its number")
    run.add_argument("--speaker", metavar="NAME", help="part of its name, or its number")
    run.add_argument("--gpio", type=int, metavar="PIN", help="the BCM number of a button's pin")
    run.add_argument("--no-wake", action="store_true", help="use only the button")
    input_help = "recordings to hear; - reads names from stdin"
    run.add_argument("--input", nargs="+", metavar="FILE", help=input_help)
    run.add_argument("--hold", action="store_true", help="hold the button through each recording")
    run.add_argument("--output", type=Path, metavar="FILE", help="a WAV file in place of the speaker")
    run.add_argument("--json", action="store_true", help="print each event as a line of JSON")

    subparsers.add_parser("sound", help="list the microphones and speakers")

    simulate = subparsers.add_parser("simulate", help="run many devices, to test a hub under load")
    simulate.add_argument("devices", type=Path, help="a file of lines from `hearth device add --json`")
    simulate.add_argument("recordings", type=Path, nargs="+", help="what they say, in rotation")
    simulate.add_argument("--hub", metavar="HOST[:PORT]", default="127.0.0.1", help="where it is (127.0.0.1)")
    simulate.add_argument("--ca", type=Path, metavar="FILE", required=True, help="the hub's ca.pem")
    parse_turns, parse_pause = _build_range_parser(int, 1, 10**6), _build_range_parser(float, 0, 86400)
    simulate.add_argument("--turns", type=parse_turns, default=1, help="for each device (1)")
    simulate.add_argument("--pause", type=parse_pause, default=5, help="mean seconds before each (5)")

    for command in (run, simulate):
        command.add_argument("--mqtt", action="store_true", help="use MQTT in place of the WebSocket")
        command.add_argument("--broker", metavar="mqtts://HOST", help="your own broker, if the hub uses it")
        command.add_argument("--broker-ca", type=Path, metavar="FILE", help="the CA of that broker")
    path = platformdirs.user_state_path("hearth-satellite")
    for command in (pair, run):
        command.add_argument("--state", type=Path, default=path, metavar="DIR", help="holds its token and CA")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    options = _build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("hearth_satellite").setLevel(logging.INFO)
    from hearth_satellite import commands

    handlers = {
        "pair": commands.pair_device,
        "run": commands.run_satellite,
        "sound": commands.print_audio_devices,
        "simulate": commands.simulate_devices,
    }
    try:
        handlers[options.command](options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # stdout's reader has exited
    except (UserError, OSError) as error:
        file_error = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        print(f"hearth-satellite: {commands.sanitize_text(file_error or str(error))}", file=sys.stderr)
        sys.exit(UNPAIRED_EXIT_CODE if isinstance(error, UnpairedError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
