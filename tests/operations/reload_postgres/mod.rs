//! reload_postgres
