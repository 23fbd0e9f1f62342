"""The stage after the linear filters: a small trained network decides within milliseconds what fixed filters cannot.

For each output and band, it gives one gain for the filters' output y, and one for the rest r of that output's
microphone. With both at 1, a talker who speaks alone comes out exactly as the microphone heard them, however they move.

- `features`: what it hears, every 4 ms
- `network`: one step of it, and its weights, which `python -m tools.train_postfilter` makes
- `gains`: from its outputs to the gains of each use
- `stream` and `clip`: those gains applied, by short filters or with the whole clip at hand
"""
