"""Only holds `profiler`."""
