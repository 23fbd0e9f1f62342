import os
import signal

# The workers fill the cores, and threads of BLAS would only spin against each other.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

# A shell's background job and nohup ignore these, and the commands under test would inherit that. A handler that does
# nothing shields the suite just as well, and is not inherited.
for number in (getattr(signal, name) for name in ("SIGINT", "SIGHUP") if hasattr(signal, name)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
