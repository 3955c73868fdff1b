//! Finding the primary and the standbys.
