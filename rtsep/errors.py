"""One family of errors. Each message is one line that names the cause and, where there is one, the remedy."""


class RtsepError(ValueError):
    """Anything that rtsep refuses."""


class AudioError(RtsepError):
    """Samples that cannot be processed: the wrong shape, too short, silent, the same signal twice."""


class OptionError(RtsepError):
    """An unknown name, or a value outside its limits."""


class FileError(RtsepError):
    """A file that cannot be read or written."""


class DeviceError(RtsepError):
    """A sound device that is missing, unsuitable or lost."""
