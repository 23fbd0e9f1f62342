"""Audio on disk: reading, lining up microphones, writing, and the events that go with it."""
