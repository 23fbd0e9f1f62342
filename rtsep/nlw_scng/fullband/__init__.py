"""NLW-SCNG over the full band, as in Yu and Xin, "Stochastic approximation and a nonlocally weighted soft-constrained
recursive algorithm for blind separation of reverberant speech mixtures" (2010). Equation numbers are the paper's.

As printed, the recurrence blows up in most rooms at unit level. The departures:

- `recurrence` damps a step that would overshoot, and clips F1 and F2. Neither moves a fixed point.
- `conditioning` whitens and levels each frame, and adds a floor of noise. The filters apply to the raw input.
- `learner` starts the filters a few milliseconds in, draws frames from all over the sound, and averages the iterates.
"""

from rtsep.nlw_scng.fullband.learner import FullbandLearner, learn

__all__ = ["FullbandLearner", "learn"]
