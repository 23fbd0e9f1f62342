"""Who is there, where, and who speaks now. Nothing else in rtsep counts talkers or gives them outputs.

- `onsets`: short frames, and how far each bin is direct sound
- `mixture`: a spatial mixture model of the room, the tracks, and candidates for new ones; `views` are their baselines
- `search`: GCC-PHAT on what that model leaves unexplained, which proposes the candidates
- `rig`: what a difference between two places means
- `tracks`, `identity`, `voices` and `roster`: which track is which talker, and on which output; also `doubts`
- `step` and `tracker`: one step of all these
- `jumps` and `references`: changes of the channels' offset, and each output's microphone
"""
