"""A private JACK server with no hardware, and devices on it. Run as a script, this file is those devices.

The server is synchronous: it waits up to 3 s for a slow client, so a loaded machine loses no audio.
"""

import os
import subprocess
import sys
import threading
import time
import zlib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RATE, PERIOD = 16000, 256
HEARD_S = 60
PATIENCE_S = 120  # the first run compiles
# A machine has room for eight servers, and one that crashed gives up its place only to a server of the same name.
SERVER = f"rtsep-test-{zlib.crc32(__file__.encode()):x}{os.environ.get('PYTEST_XDIST_WORKER', '')}"


def private_environment(folder):
    """One in which no sound server or card of this machine can be reached."""
    (folder / "alsa.conf").write_text("pcm.default.type pulse")
    return os.environ | {
        "JACK_DEFAULT_SERVER": SERVER,
        "JACK_NO_START_SERVER": "1",
        "JACK_NO_AUDIO_RESERVATION": "1",
        "PULSE_SERVER": f"unix:{folder}/pulse",
        "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent.parent), str(Path(__file__).parent)]),
    }


@contextmanager
def process(command, environment, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **options) as started:
        limit = threading.Timer(PATIENCE_S, started.kill)  # so that no reading of its pipes can hang
        limit.daemon = True
        limit.start()
        try:
            yield started
        finally:
            limit.cancel()
            started.terminate()
            try:
                started.wait(10)
            except subprocess.TimeoutExpired:
                started.kill()


def rtsep(environment, *arguments, **options):
    return process([sys.executable, "-m", "rtsep", *arguments], environment, **options)


def wait_for(condition, *living, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        for each in living:
            assert each.poll() is None, each.communicate()
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@dataclass
class Rig:
    environment: dict
    server: subprocess.Popen
    heard: np.ndarray  # what reached "phones" or "cable", by the frames that "mics" has played

    def wait_until_heard(self, seconds, program):
        wait_for(lambda: self.heard[round(seconds * RATE) :].any(), program)


@contextmanager
def rig(folder, mixture=((0.0, 0.0),), cable_delay=0, cable_gain=1.0, rate=RATE, period=PERIOD):
    """The devices are "mics", which loops the mixture once it is connected; "phones"; "single", with one input; and
    "cable", which returns what it is sent, scaled and delayed, on top of the mixture."""
    from needs import need

    environment, quiet = private_environment(folder), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    np.save(folder / "mixture.npy", np.float32(mixture))
    heard = np.lib.format.open_memmap(folder / "heard.npy", "w+", np.float32, (HEARD_S * rate, 2))
    with ExitStack() as running:
        jackd = [need("jackd"), "-n", SERVER, "-r", "-S", "-t", 300, "-d", "dummy", "-r", rate, "-p", period]
        server = running.enter_context(process(jackd, environment, restore_signals=False, **quiet))  # no SIGPIPE
        script = [sys.executable, __file__, folder, cable_delay, cable_gain]
        devices = running.enter_context(process(script, environment, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL))
        assert devices.stdout.readline() == "ready\n"
        running.callback(leave, devices, server)
        yield Rig(environment, server, heard)


def leave(devices, server):
    """The server would wait for seconds on each client that vanished without a word."""
    if server.poll() is None:
        devices.communicate()


def be_the_devices(folder, delay, gain):
    import jack

    def connect(name):
        try:
            return jack.Client(name)
        except jack.JackOpenError:  # the server is still starting
            return None

    mixture, heard = np.load(folder / "mixture.npy"), np.load(folder / "heard.npy", mmap_mode="r+")
    mics = wait_for(lambda: connect("mics"), patience_s=20)
    phones, single, cable = map(jack.Client, ("phones", "single", "cable"))
    for client, outputs, inputs in ((mics, mixture.shape[1], 0), (phones, 0, 2), (single, 1, 0), (cable, 2, 2)):
        for number in range(outputs):
            client.outports.register(f"out{number}")
        for number in range(inputs):
            client.inports.register(f"in{number}")
    played, returned, line = -mics.blocksize, 0, np.zeros((delay, 2))

    def read(client):
        return np.transpose([port.get_array() for port in client.inports])

    def write(client, block):
        for port, samples in zip(client.outports, block.T):
            port.get_array()[:] = samples

    def looped(start):
        return mixture.take(range(start, start + mics.blocksize), 0, mode="wrap")

    @mics.set_process_callback
    def play(frames):
        nonlocal played
        played += frames * bool(mics.outports[-1].number_of_connections)
        write(mics, looped(played) * (played >= 0))

    @phones.set_process_callback
    def listen(frames):
        nonlocal returned
        if played < 0 and phones.inports[-1].number_of_connections:  # a file is playing
            heard[returned : (returned := returned + frames)] = read(phones)
        elif played >= 0:
            heard[played : played + frames] = read(phones)

    @cable.set_process_callback
    def echo(frames):
        nonlocal line, returned
        if cable.outports[0].number_of_connections:
            block, line = np.split(np.concatenate([line, read(cable)]), [frames])
            write(cable, gain * block + looped(returned))
            heard[returned : (returned := returned + frames)] = read(cable)

    single.set_process_callback(lambda frames: None)  # without one, JACK never runs the clients that it feeds
    for client in (mics, phones, single, cable):
        client.activate()
    print("ready", flush=True)
    sys.stdin.read()
    for client in (mics, phones, single, cable):
        client.deactivate()
        client.close()


if __name__ == "__main__":
    be_the_devices(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
