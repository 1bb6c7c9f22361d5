//! Runs programs on the real runtimes, traced and untraced.
