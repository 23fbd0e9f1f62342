"""List the sound devices, and say which have two inputs."""

import argparse
import logging
from dataclasses import asdict
from typing import Any

from rtsep.cli.progress import printable
lazy from rtsep.live.portaudio import list_devices

EXAMPLE = "rtsep devices"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> dict[str, Any]:
    devices = list_devices()
    if devices and not args.json:
        print(" No.  Inputs  Outputs    Rate  Name")
        for device in devices:
            notes = ", ".join([device.interface, *(f"default {side}" for side in device.default_for)])
            numbers = f"{device.number:3}{device.inputs:8}{device.outputs:9}{device.samplerate:8}"
            print(f"{'*' if device.inputs >= 2 else ' '}{numbers}  {printable(device.name)} ({notes})")
    if any(device.inputs >= 2 for device in devices):
        log.info("* has two inputs or more. Give its number, or part of its name, to `rtsep live --input`.")
    else:
        log.warning("No device has two inputs. Connect a stereo microphone, or try `rtsep demo`.")
    return {"devices": [asdict(device) | {"two_inputs": device.inputs >= 2} for device in devices]}
