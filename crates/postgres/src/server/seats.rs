//! How many clients each database and each user has.
//!
//! All are counted, so that a limit which a reload brings is exact from the start.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::failure::{Failure, Reason};
use crate::lock;
use crate::login::Names;
use crate::sql::Name;

/// There is one for each scope, which lasts through reloads.
#[derive(Default)]
pub(crate) struct Register(Mutex<Counts>);

/// None has an entry without a client.
#[derive(Default)]
struct Counts {
    users: BTreeMap<Name, u32>,
    databases: BTreeMap<Name, u32>,
    parties: BTreeMap<Names, (Arc<Party>, u32)>,
}

/// The clients that have asked for the same names.
struct Party {
    asked: Names,
    register: Arc<Register>,
}

/// A client's place under the `max_clients` of its database and its user, until it is dropped.
pub(crate) struct Seat(Arc<Party>);

impl Register {
    pub(super) fn seat(
        self: &Arc<Self>,
        asked: &Names,
        user_limit: Option<u32>,
        database_limit: Option<u32>,
    ) -> Result<Seat, Failure> {
        let Counts { users, databases, parties } = &mut *lock(&self.0);
        check_room(users, &asked.user, user_limit, ["role", "user"])?;
        check_room(databases, &asked.database, database_limit, ["database"; 2])?;
        for (counts, name) in [(users, &asked.user), (databases, &asked.database)] {
            match counts.get_mut(name) {
                Some(count) => *count += 1,
                None => _ = counts.insert(name.clone(), 1),
            }
        }
        let (party, count) = match parties.get_mut(asked) {
            Some(known) => known,
            None => {
                let party = Party { asked: asked.clone(), register: Arc::clone(self) };
                parties.entry(asked.clone()).or_insert((Arc::new(party), 0))
            }
        };
        *count += 1;
        Ok(Seat(Arc::clone(party)))
    }
}

/// `kind` is the server's word, and `table` the configuration's.
fn check_room(
    counts: &BTreeMap<Name, u32>,
    name: &[u8],
    limit: Option<u32>,
    [kind, table]: [&str; 2],
) -> Result<(), Failure> {
    if limit.is_none_or(|limit| counts.get(name).copied().unwrap_or(0) < limit) {
        return Ok(());
    }
    let name = String::from_utf8_lossy(name);
    Err(Failure::new(Reason::MaxClients, format!("too many connections for {kind} \"{name}\""))
        .with_hint(format!("Raise max_clients in [postgres.{table}.{name}].")))
}

impl Seat {
    /// The names in the client's startup packet.
    pub(crate) fn asked(&self) -> &Names {
        &self.0.asked
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Party { asked, register } = &*self.0;
        let Counts { users, databases, parties } = &mut *lock(&register.0);
        let was_last = |count: &mut u32| {
            *count -= 1;
            *count == 0
        };
        for (counts, name) in [(users, &asked.user), (databases, &asked.database)] {
            if counts.get_mut(name).is_some_and(was_last) {
                counts.remove(name);
            }
        }
        if parties.get_mut(asked).is_some_and(|(_, count)| was_last(count)) {
            parties.remove(asked);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_from_before_a_limit_count_against_it_and_leave_nothing_behind() {
        let register = Arc::<Register>::default();
        let names = |user: &str| Names { database: b"shop".into(), user: user.into() };
        let mut seats = Vec::from(["a", "a", "b"].map(|it| register.seat(&names(it), None, None)));
        assert!(register.seat(&names("a"), Some(2), None).is_err());
        assert!(register.seat(&names("c"), Some(2), Some(3)).is_err());
        seats.pop();
        assert!(register.seat(&names("c"), Some(2), Some(3)).is_ok());
        drop(seats);
        assert_eq!(Arc::strong_count(&register), 1);
        let Counts { users, databases, .. } = &*lock(&register.0);
        assert!(users.is_empty() && databases.is_empty());
    }
}
