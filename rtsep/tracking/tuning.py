"""The tracker's fitted constants. `python -m tools.fit_tracker` fits them on drawn scenes."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Evidence is in nats, and a frame is 16 ms. The aperture is the longest delay that the rig can give."""

    # Onsets
    echo: float = 0.996  # how many times its recent power a bin must have to count as half new
    echo_rate: float = 0.243  # per frame, of that recent power
    noise: float = 3.0  # the same for the noise floor
    faint: float = 0.008  # and for its loud sounds, so that a clatter far below the talk does not count
    knee_bins: float = 10.9  # the bin whose weight is halved; lower ones tell little of a delay, and much of the room
    # Templates
    coherence: float = 0.888  # of a talker between the microphones, before anything is known
    prior_frames: float = 4.07  # what that guess is worth
    memory_frames: float = 42.1  # of a talker's own sound in each bin
    # Motion
    independence: float = 0.222  # of a frame's bins, which overlap in time and frequency
    sway_ms: float = 0.0266  # of the delay, per root second
    sway: float = 0.0961  # more of it, in apertures
    level_sway: float = 0.109  # nepers per root second
    sure: float = 2.0  # evidence beyond chance with which a frame moves a track fully
    boldest: float = 0.866  # step, in standard deviations: a turn jumps, and must not drag the track along
    # Evidence
    most_odds: float = 28.0  # that one bin can give a candidate
    knocks: float = 0.328  # how readily a sound is put down to one microphone alone
    habit: float = 0.448  # how fast a bin tires of giving a candidate evidence
    familiar: float = 0.21  # by which a peak of the search counts more near a track
    leftover: float = 1.5  # frames that the search remembers
    chance: float = 0.689  # what a frame gives by chance
    most: float = 16.1  # that one frame can give
    fading: float = 0.00911  # per frame, of a candidate's evidence
    heard: float = 8.68  # at which a track counts as speaking
    nearby: float = 7.07  # at which a candidate draws a track near it over
    ripe: float = 8.45  # at which a candidate far from all tracks becomes one
    # How far a talker gets without becoming another
    reach_ms: float = 0.0163
    reach: float = 0.2  # more of it, in apertures
    level_reach: float = 0.134  # nepers
    level_reach_per_ms: float = 1.6  # of aperture: between distant microphones, the level says little
    back: float = 0.5  # of a jump, within which it is a return to the place before
    same: float = 0.671  # of those reaches, within which two tracks become one


FITTED = Tuning()
