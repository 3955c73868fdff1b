//! A primary, its standbys, and a proxy in front of them.
