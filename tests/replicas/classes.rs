//! Which statements go to a standby.
