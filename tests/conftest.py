import signal

# A shell's background job and nohup ignore these, and the commands under test would inherit that. A handler that does
# nothing shields the suite just as well, and is not inherited.
for number in (getattr(signal, name) for name in ("SIGINT", "SIGHUP") if hasattr(signal, name)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
