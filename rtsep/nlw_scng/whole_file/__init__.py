"""Band-wise NLW-SCNG with a whole clip at hand. `rtsep.offline.clip` runs the stages:

- `learning`: the recurrence on long frames, whose length the data choose
- `refinement`: the filters, fitted again in the gaps between syllables (`short_stft`, `crosstalk`)
- `sway`: filters that follow small movements
- `array`: the same for more than two microphones or talkers
"""
