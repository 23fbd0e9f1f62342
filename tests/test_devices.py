import pytest

from rtsep.errors import RtsepError
from rtsep.live.devices import ALSA, JACK, WASAPI, Device, Route, find, microphone_channels

DEVICES = [
    Device(0, "HDA Intel PCH: ALC295 Analog (hw:0,0)", ALSA, 2, 2, 48000),
    Device(1, "USB Headset: Audio (hw:1,0)", ALSA, 1, 2, 48000),
    Device(2, "Scarlett 4i4 USB: Audio (hw:2,0)", ALSA, 6, 4, 44100),
    Device(3, "sysdefault", ALSA, 128, 128, 48000),
    Device(4, "default", ALSA, 32, 32, 44100, ("input", "output")),
    Device(5, "Mikrofon (Røde)", "MME", 2, 0, 44100),
    Device(6, "Mikrofon (Røde)", WASAPI, 2, 0, 48000),
    Device(7, "system", JACK, 2, 2, 48000),
    Device(8, "recorder", JACK, 0, 2, 48000),
]


@pytest.mark.parametrize(("wanted", "number"), [(None, 4), ("0", 0), ("scarlett", 2), ("default", 4), ("RØDE", 6)])
def test_a_device_is_a_number_or_part_of_a_name(wanted, number):
    assert find(DEVICES, "input", wanted).number == number


@pytest.mark.parametrize(
    ("wanted", "channels", "message"),
    [
        ("usb", None, "several.*Headset.*device 1.*Scarlett.*device 2"),
        ("nothing", None, "no input device matches.*rtsep devices"),
        ("8", None, "no input device matches"),
        ("headset", None, "one input.*--input"),
        ("scarlett", (3, 7), "no input 7.*1 to 6"),
        ("scarlett", (1,), "two to 8 inputs"),
    ],
)
def test_an_unsuitable_choice_names_the_remedy(wanted, channels, message):
    with pytest.raises(RtsepError, match=message):
        microphone_channels(find(DEVICES, "input", wanted), channels)


@pytest.mark.parametrize(
    ("source", "sink", "bridged"), [(0, 0, False), (7, 8, False), (2, 0, True), (4, 4, True), (0, 7, True)]
)
def test_one_stream_is_used_only_where_there_is_one_clock(source, sink, bridged):
    assert Route(48000, DEVICES[source], DEVICES[sink]).bridged == bridged
