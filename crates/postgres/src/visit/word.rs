//! Names that many clients have in common, kept once.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use foldhash::fast::FixedState;

const PLACES: usize = 256;

thread_local! {
    /// Two words that want one place take turns at it, and so are shared less.
    static RECENT: RefCell<[Weak<String>; PLACES]> = const { RefCell::new([const { Weak::new() }; PLACES]) };
}

/// Takes one pointer in each client that has it.
pub(super) struct Word(Rc<String>);

impl Word {
    pub(super) fn new(bytes: &[u8]) -> Self {
        RECENT.with_borrow_mut(|recent| {
            let place = &mut recent[FixedState::default().hash_one(bytes) as usize % PLACES];
            Self(place.upgrade().filter(|known| known.as_bytes() == bytes).unwrap_or_else(|| {
                let new = Rc::new(String::from_utf8_lossy(bytes).into_owned());
                *place = Rc::downgrade(&new);
                new
            }))
        })
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_words_are_one_and_others_never_are() {
        assert!(Rc::ptr_eq(&Word::new(b"shop").0, &Word::new(b"shop").0));
        let words: Vec<_> =
            (0..4 * PLACES).map(|it| Word::new(it.to_string().as_bytes())).collect();
        assert!(words.iter().enumerate().all(|(number, word)| **word == number.to_string()));
    }
}
