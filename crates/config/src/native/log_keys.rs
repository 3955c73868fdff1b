//! The keys of `[log]`.

use super::forms::Choice;
use super::keys::{Table, Visitor};
use crate::Log;

impl Table for Log {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("level", &mut self.level, Choice::new());
    }
}
