"""Live use: a compiled audio callback, and the threads that it feeds through rings and never waits for.

microphones ─► callback ─► filters ─► mixer ─► headphones (through a bridge, if their clock is another)
                  ├─ ring ─► updater ─► new filters
                  ├─ ring ─► recorder
                  ├─ ring ─► session: feedback guard, watchdog ─► blocks for `Live` and the meters
                  └─ bridge ─► virtual microphones
"""
