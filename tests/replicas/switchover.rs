//! A change of primary under load.
