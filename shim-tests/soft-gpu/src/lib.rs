//! A software GPU that stands in for the kernel driver.
