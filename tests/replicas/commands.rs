//! The commands that a failover runs.
