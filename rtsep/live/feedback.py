"""Mutes playback when loudspeakers howl.

A held note or loud music looks like a howl, so suspicion is put to the test: playback is muted for a moment. A howl
dies with it and comes back after it; a sound in the room goes on.
"""

from collections import deque

import numpy as np

FRAME_S = 0.05
SUSPICION_FRAMES = 16  # longer than a vowel
TEST_FRAMES = 12  # a device's delay, and time for a reverberant room to fall by DROP
VERDICT_FRAMES = 4  # the last of a test; longer than the gap between two syllables
DROP = 10 ** (-15 / 10)
REPEAT_S = 15.0  # a second howl this soon after the first settles it
REST_S = 15.0  # before a sound that went on is tested again, unless it has grown; it doubles each time
GROWTH = 4.0  # in power
LOUD_TONE = 0.04  # RMS, −28 dB: a loudspeaker may saturate well before the limiter does
TONE_SHARE = 0.7  # of the power, in the main lobe of one peak
SATURATED = 0.25  # a peak this high in every frame is suspect whatever its spectrum: long delays howl in chords
SAG = 0.4  # of the mean power: a howl stays above it, and speech does not


class FeedbackGuard:
    def __init__(self, samplerate: int) -> None:
        self.confirmed = False
        self._window = np.hanning(round(FRAME_S * samplerate))[:, None]
        self._unused = np.zeros(0, np.float32)
        self._spectra: deque[np.ndarray] = deque(maxlen=SUSPICION_FRAMES)  # of a run of loud frames, or of a test
        self._peaks: deque[float] = deque(maxlen=SUSPICION_FRAMES)
        self._suspect: np.ndarray | None = None  # the mean spectrum of the sound that is being tested
        self._time_s, self._died_s, self._rest_s = 0.0, -np.inf, REST_S
        self._innocent_power, self._innocent_until_s = 0.0, 0.0  # of the last sound that survived its test

    @property
    def muting(self) -> bool:
        return self.confirmed or self._suspect is not None

    def hear(self, microphones: np.ndarray) -> None:
        """The next (frames, microphone), of any length."""
        samples, size = np.concatenate([self._unused.reshape(-1, microphones.shape[1]), microphones]), len(self._window)
        whole = len(samples) // size * size
        self._unused = samples[whole:]
        for frame in samples[:whole].reshape(-1, size, microphones.shape[1]).astype(float):
            self._time_s += FRAME_S
            frame -= frame.mean(0)
            if self._suspect is None and (self.confirmed or frame.std(0).max() < LOUD_TONE):
                self._spectra.clear()
                continue
            self._spectra.append((abs(np.fft.rfft(frame * self._window, axis=0)) ** 2).sum(1))
            self._peaks.append(abs(frame).max())
            if self._suspect is None and len(self._spectra) == SUSPICION_FRAMES:
                self._watch(np.array(self._spectra))
                if self.muting:
                    return  # the rest was heard before the muting, however late this call came
            elif self._suspect is not None and len(self._spectra) == TEST_FRAMES:
                self._judge(self._suspect, np.array(self._spectra)[-VERDICT_FRAMES:])

    def _watch(self, spectra: np.ndarray) -> None:
        mean = spectra.mean(0)
        peak, power = int(mean.argmax()), mean.sum()
        tone = spectra[:, max(peak - 2, 0) : peak + 3].sum(1)
        tonal = tone.mean() > TONE_SHARE * power and tone.min() > SAG * tone.mean()
        saturated = min(self._peaks) > SATURATED and spectra.sum(1).min() > SAG * power
        innocent = self._time_s < self._innocent_until_s and power < GROWTH * self._innocent_power
        if (tonal or saturated) and not innocent:
            self._suspect = mean
            self._spectra.clear()

    def _judge(self, before: np.ndarray, after: np.ndarray) -> None:
        self._suspect = None
        self._spectra.clear()
        # Weighted toward the howl's own frequencies, so that people may talk meanwhile; but another note as loud is
        # no end of the sound.
        if (after @ before).mean() < DROP * before @ before and after.sum(1).mean() < before.sum() / 2:
            self.confirmed = self._time_s < self._died_s + REPEAT_S
            self._died_s, self._innocent_until_s = self._time_s, 0
        else:
            self._died_s, self._innocent_power = -np.inf, before.sum()
            self._innocent_until_s, self._rest_s = self._time_s + self._rest_s, 2 * self._rest_s
