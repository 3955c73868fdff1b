//! What a client's names and its id mean for the server of its reads.

use stillwell_config::routing::Spread;

use crate::routing::{Aim, Asker, Lean, Lot};
use crate::server::Pool;
use crate::session::Session;

/// The place in the list of the standby that has all of this client's reads, if one has.
pub(in crate::session) fn own_standby(
    pool: &Pool,
    session: &Session,
    client: u64,
) -> Option<usize> {
    let cluster =
        pool.servers().cluster().filter(|_| super::routing(pool).0 && is_lasting(pool))?;
    let aim = draw(pool, session, client, false).aim(&cluster.view(), &[]);
    pool.edition.slots.iter().position(|&slot| aim == Aim::Server(slot))
}

pub(super) fn draw(pool: &Pool, session: &Session, client: u64, wants_standby: bool) -> Lot {
    let lean = match wants_standby {
        true => Some(Lean { to: Aim::AnyStandby, share: 100 }),
        false => pool.edition.rules.lean(asker(pool, session), &pool.edition.slots),
    };
    let is_lasting = is_lasting(pool);
    let draw = pool.servers().routing.spread.draw_lot(is_lasting.then_some(client));
    Lot { draw, is_lasting, lean }
}

pub(super) fn asker<'a>(pool: &'a Pool, session: &'a Session) -> Asker<'a> {
    let (state, names) = (&session.state, &pool.account.names);
    Asker {
        user: &names.user,
        database: &names.database,
        settings: &state.settings,
        told: &state.profile.told,
    }
}

fn is_lasting(pool: &Pool) -> bool {
    pool.edition.config.routing.spread_reads == Spread::Session
}
