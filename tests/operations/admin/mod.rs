//! The admin listener, `stillwell ctl`, the metrics and `explain`.

mod commands;
mod ctl;
mod explain_process;
mod explain_queues;
mod explain_servers;
mod guard;
mod listener;
mod metrics;
mod pausing;
mod rig;
mod upgrading;
