"""One trial as a script that stands alone, for `selfprobe trace`."""

from selfprobe.engine.script.whole import script_of

__all__ = ["script_of"]
