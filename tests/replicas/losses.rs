//! What clients see when a server is lost.
