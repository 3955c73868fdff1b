//! reload_http
