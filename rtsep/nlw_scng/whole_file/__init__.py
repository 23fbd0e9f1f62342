"""Band-wise NLW-SCNG with a whole clip at hand. `clip` runs the stages:

- `learning`: the recurrence on long frames, whose length the data choose; `runs` checks its order across frequency
- `refinement`: the filters, fitted again in the gaps between syllables (`cells`, `leaks`)
- `projection`: each source as each microphone hears it
- `sway`: filters that follow small movements
- `counting` and `sharing`: a lone talker is left whole; with two, what is still in the wrong output is handed back

`moves` finds where a clip should be cut in two, because a talker changed seats.
"""
