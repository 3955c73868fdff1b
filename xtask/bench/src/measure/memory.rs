//! Memory for each idle client.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::{Sample, each};
use crate::kernel::memory_bytes;
use crate::load::Clients;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::Rig;

pub(super) fn idle(
    rig: &Rig,
    programs: &[Program],
    setup: Setup,
    clients: Clients,
) -> Result<Vec<Sample>> {
    each(programs, |program| {
        let proxy = Proxy::start(rig, program, setup)?;
        let _first = Clients { count: 1, ..clients }.connect(rig, &proxy)?;
        let before = memory_bytes(proxy.process.id())?;
        let mut driver = clients.connect(rig, &proxy)?;
        thread::sleep(Duration::from_secs(1));
        let growth = memory_bytes(proxy.process.id())? - before;
        // This fails if the proxy has saved memory by closing any of them.
        driver.ask::<2>("run 0 0")?;
        Ok(vec![growth / clients.count as f64])
    })
}
