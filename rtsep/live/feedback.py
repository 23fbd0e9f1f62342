"""Mutes playback when loudspeakers howl.

A held note or loud music looks like a howl, so suspicion is put to the test: playback is muted for a moment. A howl
dies with it and comes back after it; a sound in the room goes on.
"""

import numpy as np

FRAME_S = 0.05
SUSPICION_S = 0.8  # longer than a vowel
TEST_S = 0.5  # a device's delay, and time for a reverberant room to fall by DROP
DROP = 10 ** (-15 / 10)
REPEAT_S = 30.0  # a second howl this soon after the first settles it
REST_S = 10.0  # between tests of a sound that went on, unless it has grown
GROWTH = 4.0  # in power
LOUD_TONE = 0.04  # RMS, −28 dB: a loudspeaker may saturate well before the limiter does
TONE_SHARE = 0.8  # of the power, in the main lobe of one peak
SATURATED = 0.25  # a peak this high in every frame is suspect whatever its spectrum: long delays howl in chords


class FeedbackGuard:
    def __init__(self, samplerate: int) -> None:
        self.confirmed = False
        self._window = np.hanning(round(FRAME_S * samplerate))[:, None]
        self._unused = np.zeros((0, 2), np.float32)
        self._time_s = self._suspect_s = 0.0
        self._peak = 0
        self._test: tuple[float, np.ndarray] | None = None  # when it began, and the spectrum before it
        self._died_s = self._survived_s = -np.inf
        self._innocent_power = 0.0  # of a sound that survived its test and has gone on since

    @property
    def muting(self) -> bool:
        return self.confirmed or self._test is not None

    def hear(self, microphones: np.ndarray) -> None:
        """The next (frames, 2), of any length."""
        samples, size = np.concatenate([self._unused, microphones]), len(self._window)
        whole = len(samples) // size * size
        self._unused = samples[whole:]
        for frame in samples[:whole].reshape(-1, size, 2).astype(float):
            self._time_s += FRAME_S
            frame -= frame.mean(0)
            spectrum = (abs(np.fft.rfft(frame * self._window, axis=0)) ** 2).sum(1)
            if self._test:
                self._judge(*self._test, spectrum)
            elif not self.confirmed:
                self._watch(frame, spectrum)

    def _watch(self, frame: np.ndarray, spectrum: np.ndarray) -> None:
        peak, power = int(spectrum.argmax()), spectrum.sum()
        tonal = spectrum[max(peak - 2, 0) : peak + 3].sum() > TONE_SHARE * power and abs(peak - self._peak) <= 1
        self._peak = peak
        if (tonal and frame.std(0).max() > LOUD_TONE) or abs(frame).max() > SATURATED:
            self._suspect_s += FRAME_S
        else:  # one frame of speech over a howl must not clear it
            self._suspect_s = max(0, min(self._suspect_s, SUSPICION_S) - 4 * FRAME_S)
        if not self._suspect_s and self._time_s > self._survived_s + REST_S:
            self._innocent_power = 0
        if self._suspect_s >= SUSPICION_S and power > GROWTH * self._innocent_power:
            self._test = self._time_s, spectrum

    def _judge(self, began_s: float, before: np.ndarray, spectrum: np.ndarray) -> None:
        if self._time_s < began_s + TEST_S:
            return
        self._test = None
        # Weighted toward the howl's own frequencies, so that people may talk meanwhile; but another note as loud is
        # no end of the sound.
        if spectrum @ before < DROP * before @ before and spectrum.sum() < before.sum() / 2:
            self.confirmed = self._time_s < self._died_s + REPEAT_S
            self._died_s, self._suspect_s, self._innocent_power = self._time_s, 0, 0
        else:
            self._died_s, self._survived_s, self._innocent_power = -np.inf, self._time_s, before.sum()
