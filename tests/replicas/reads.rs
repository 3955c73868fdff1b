//! What a read on a standby is sure to see.
