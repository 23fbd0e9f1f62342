"""The one scene simulator, for tests, benchmarks and training.

`scene.draw` seats `people` around one of the `rigs` in a `room`, gives them `sounds` and turns to `talk`, and keeps
each one's image at every microphone as the truth.
"""
