//! The login of a client that will borrow connections from a pool.

use std::sync::Arc;
use std::time::Instant;

use stillwell_runtime::net::{Deadline, recycled};

use super::policy::Proof;
use super::verifier::Claim;
use super::visitor::{Proved, Visitor};
use super::{Greeted, Halt, gate, review};
use crate::failure::Failure;
use crate::server::{Pool, Profile, Seat, Servers, WhenDown, part_fixed};
use crate::session;
use crate::settings::Settings;

pub(super) async fn log_in(
    visitor: &mut Visitor<'_>,
    proof: Proof,
) -> Result<(Arc<Pool>, Greeted, Seat), Halt> {
    let arrived = Instant::now();
    let proved = match proof {
        Proof::None if !visitor.listener.config.known_users_only => None,
        _ => recycled(authenticate(visitor, proof)).await?,
    };
    let given = visitor.settings(&Settings::default());
    let (fixed, settings) = part_fixed(&given);
    let pool =
        visitor.target.servers.pools.enter(&visitor.target.names, &visitor.target.terms, fixed);
    // A client's own credential is of no use to a user that is forced on it.
    match (proved.filter(|_| visitor.target.forced.is_none()), visitor.configured_credential()) {
        (Some(Proved { credential, as_of }), _) => pool.account.adopt(credential, as_of),
        (None, Some(credential)) => pool.account.suggest(credential),
        (None, None) => {}
    }

    let (servers, settings) = (&visitor.target.servers, &*settings);
    if pool.watch.note_login(arrived, || servers.has_idle(&pool)) {
        visitor.channel.unless_closed(recycled(session::look_for_changes(&pool))).await?;
    }
    let is_doubted = pool.account.is_doubted(arrived, visitor.listener.config.auth_cache_ttl);
    let profile = match pool.account.profile(settings).filter(|_| !is_doubted && !pool.is_untried())
    {
        Some(profile) => Ok(profile),
        None => {
            let ask_server = async {
                if is_doubted {
                    review::confirm(servers, &pool.account).await?;
                }
                introduce(servers, &pool, settings).await
            };
            visitor.channel.unless_closed(recycled(ask_server)).await?
        }
    };
    let mut profile = match profile {
        Ok(profile) => profile,
        Err(failure) => {
            drop(pool);
            servers.pools.forget_if_unknown(&visitor.target.names);
            return Err(failure.into());
        }
    };
    if pool.terms().connect_query.is_some() {
        let all = visitor.settings(&pool.presets());
        let (_, all) = part_fixed(&all);
        profile = pool.account.profile(&all).unwrap_or_else(|| Profile {
            told: profile.told.guess_with(&all),
            settings: Arc::new(all.into_owned()),
        });
    }
    if pool.account.is_guess(&profile.settings) {
        visitor
            .channel
            .unless_closed(recycled(session::vet_startup(&pool, &mut profile)))
            .await??;
    }
    let seat = visitor.take_seat()?;
    let (cancels, inbox) = visitor.greet(&profile.told).await?;
    Ok((pool, Greeted { profile, cancels, inbox }, seat))
}

/// Gives the credential that the client has proved, unless its account has it already.
async fn authenticate(visitor: &mut Visitor<'_>, proof: Proof) -> Result<Option<Proved>, Halt> {
    match proof {
        Proof::None => return visitor.check_user().await,
        Proof::Secret(exchange) => return visitor.prove(exchange).await.map(Some),
        Proof::Server | Proof::Passthrough => {}
    }
    let servers = Arc::clone(&visitor.target.servers);
    let names = visitor.target.as_user(&visitor.startup.names.user);
    let claim =
        Claim { servers: &servers, names: &names, ttl: visitor.listener.config.auth_cache_ttl };
    let mut demand = None;
    if proof == Proof::Passthrough {
        let is_free = if visitor.listener.config.mirror_challenges {
            demand = visitor.channel.unless_closed(claim.demand()).await??;
            demand.is_none()
        } else {
            visitor.channel.unless_closed(claim.needs_no_password()).await??
        };
        if is_free {
            return Ok(None);
        }
    }
    if let Some(exchange) = demand.filter(|&exchange| visitor.can_prove(exchange)) {
        return visitor.prove(exchange).await.map(Some);
    }
    let password = visitor.ask_password(demand).await?;
    visitor.channel.unless_closed(claim.verify(&password)).await??;
    Ok(None)
}

/// Learns what the server says to this database and user. The connection stays in the pool.
async fn introduce(
    servers: &Servers,
    pool: &Pool,
    settings: &Settings,
) -> Result<Profile, Failure> {
    let account = &pool.account;
    let known = || account.profile(settings).filter(|_| !pool.is_untried());
    let ask = async {
        let (mut busy, mut deadline) = (account.busy.subscribe(), Deadline::new());
        loop {
            let asked = Instant::now();
            tokio::select! {
                biased;
                lease = servers.checkout(pool, WhenDown::Fail, &mut deadline) => {
                    let lease = lease?;
                    account.learn_defaults(&lease.state.defaults, asked);
                    lease.put_back();
                }
                _ = busy.changed() => {}
            }
            if let Some(profile) = known() {
                return Ok(profile);
            }
            if let Some(failure) = busy.borrow().clone() {
                return Err(failure);
            }
        }
    };
    pool.gate().pass(gate::Question::default(), known, ask).await
}
