"""Band-wise NLW-SCNG with a whole clip at hand. `rtsep.offline.clip` runs the stages:

- `learning`: the recurrence on long frames, whose length the data choose; `runs` checks its permutation alignment
- `refinement`: the filters, fitted again in the gaps between syllables (`short_stft`, `crosstalk`)
- `sway`: filters that follow small movements
- `counting`: whether there is a second talker at all

`moves` finds where a clip should be cut in two, because a talker changed seats.
"""
