"""The command line: parse, call selfprobe, print."""
