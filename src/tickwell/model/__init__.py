"""Pure decisions and the values that they work on. No I/O; time is an argument."""
