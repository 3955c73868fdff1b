//! The server that each client's address had last.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use stillwell_config::balance::StickySource;
use stillwell_runtime::Origin;
use stillwell_runtime::balanced::Home;

use crate::keyed::{Entry, Keyed};

#[derive(Default)]
pub(crate) struct SourceMemory {
    /// Spares the others a look at `slots`.
    is_on: AtomicBool,
    slots: ArcSwapOption<(StickySource, Keyed<Slot>)>,
}

#[derive(Default)]
struct Slot(u32);

impl Entry for Slot {}

impl SourceMemory {
    /// It forgets everything if `config` has changed.
    pub(crate) fn follow(&self, config: Option<StickySource>) {
        if self.slots.load().as_ref().map(|it| it.0) != config {
            self.slots
                .store(config.map(|it| Arc::new((it, Keyed::new(it.expire, it.max_sources)))));
            self.is_on.store(config.is_some(), Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// The address to remember a client by, if it is to be remembered.
    pub(crate) fn source_of(&self, origin: &Origin) -> Option<IpAddr> {
        if !self.is_on() {
            return None;
        }
        let by_destination = self.slots.load().as_ref()?.0.by_destination;
        Some(if by_destination { origin.destination } else { origin.source }?.ip().to_canonical())
    }

    pub(crate) fn recall(&self, source: IpAddr) -> Option<Home> {
        let slots = self.slots.load();
        let (_, slots) = slots.as_deref()?;
        slots.read(slots.key(source), Instant::now(), |slot| Home::Slot(slot.0))
    }

    #[cold]
    pub(crate) fn note(&self, source: IpAddr, slot: usize) {
        if let Some((_, slots)) = self.slots.load().as_deref() {
            slots.change(slots.key(source), Instant::now(), |known| known.0 = slot as u32);
        }
    }
}
