# Further names by which a built-in protocol can be run.
steer-vs-random: steer
