//! A section's backends, each of which lasts as long as its name.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Weak};

use stillwell_runtime::{Runtime, StartError};

/// A backend that is changed in place.
pub(crate) trait Lasting {
    type Config: Clone + PartialEq;

    /// It serves nobody until [`Self::apply`].
    fn new(runtime: &Runtime, name: &str, config: &Self::Config) -> Self;

    /// Undoes [`Self::withdraw`] too.
    fn apply(&self, runtime: &Runtime, name: &str, config: &Self::Config)
    -> Result<(), StartError>;

    /// It finishes what it has, and is freed with the last listener that leads to it.
    fn withdraw(&self);
}

pub(crate) struct Register<B: Lasting> {
    present: BTreeMap<String, (Arc<B>, B::Config)>,
    /// One that returns while it still has work is taken up again, so that its limits count that.
    withdrawn: BTreeMap<String, Weak<B>>,
}

impl<B: Lasting> Default for Register<B> {
    fn default() -> Self {
        Self { present: BTreeMap::new(), withdrawn: BTreeMap::new() }
    }
}

impl<B: Lasting> Register<B> {
    /// Runs those of `configs` that are `used` by some listener, and no others.
    pub(crate) fn apply<'a>(
        &mut self,
        runtime: &Runtime,
        configs: &BTreeMap<String, B::Config>,
        used: impl Iterator<Item = &'a str>,
    ) -> Result<(), StartError> {
        let configs: BTreeMap<_, _> = used.filter_map(|name| configs.get_key_value(name)).collect();
        for (&name, &config) in &configs {
            let backend = match self.present.get(name) {
                Some((_, applied)) if applied == config => continue,
                Some((backend, _)) => Arc::clone(backend),
                None => (self.withdrawn.remove(name).and_then(|backend| backend.upgrade()))
                    .unwrap_or_else(|| Arc::new(B::new(runtime, name, config))),
            };
            backend.apply(runtime, name, config)?;
            self.present.insert(name.clone(), (backend, config.clone()));
        }
        let gone: BTreeMap<_, _>;
        (self.present, gone) =
            mem::take(&mut self.present).into_iter().partition(|it| configs.contains_key(&it.0));
        self.withdrawn.retain(|_, backend| backend.strong_count() > 0);
        for (name, (backend, _)) in gone {
            backend.withdraw();
            self.withdrawn.insert(name, Arc::downgrade(&backend));
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<B>> {
        self.present.get(name).map(|(backend, _)| backend)
    }
}
