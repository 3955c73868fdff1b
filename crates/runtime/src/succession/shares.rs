//! How processes divide a limit.
//!
//! One that drains lowers its own allowance to what it needs, and says so afterwards. It gets more
//! only by a grant, for which the newest process has first given up the room. So at no moment do
//! their allowances add up to more than the limit. Its needs come first, as its clients have waited
//! longer and are the last that it will have.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use serde::{Deserialize, Serialize};
use stillwell_pool::Standing;

/// Is told a limit's name and how this process stands, and answers with its allowance.
pub type Allot<'a> = dyn FnMut(&dyn Display, Standing) -> u32 + 'a;

/// What a process that drains has of one limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// It uses no more than this.
    held: u32,
    needed: u32,
    /// As its own configuration has it.
    limit: u32,
}

/// By the limits' names. Of those that are left out, it has nothing.
pub(super) type Claims = BTreeMap<String, Claim>;

/// Allowances that are raised.
pub(super) type Grants = BTreeMap<String, u32>;

/// The part of a process that drains.
pub(super) fn claim(grants: &Grants, share: impl FnOnce(&mut Allot<'_>)) -> Claims {
    let mut claims = Claims::new();
    share(&mut |name, Standing { limit, allowed, used, needed }| {
        if needed == 0 {
            return 0;
        }
        let name = name.to_string();
        let allowance = grants.get(&name).map_or(allowed, |&it| it.max(allowed)).min(needed);
        let claim = claims.entry(name).or_default();
        claim.held += allowance.max(used);
        claim.needed += needed;
        claim.limit = limit.unwrap_or(u32::MAX);
        allowance
    });
    claims
}

/// The part of the newest process. It gives the grants for each of `claims`, of which the first are
/// served first. A limit that it doesn't have, as of a pool that has had no client yet, is theirs to
/// divide.
pub(super) fn cede(claims: &[&Claims], share: impl FnOnce(&mut Allot<'_>)) -> Vec<Grants> {
    let mut totals = BTreeMap::<&str, (Claim, Option<u32>)>::new();
    for (name, claim) in claims.iter().copied().flatten() {
        let (total, _) = totals.entry(name).or_default();
        total.held = total.held.saturating_add(claim.held);
        total.needed = total.needed.saturating_add(claim.needed);
        total.limit = total.limit.max(claim.limit);
    }
    let mut text = String::new();
    share(&mut |name, Standing { limit, used, .. }| {
        text.clear();
        let _ = write!(text, "{name}");
        let Some((total, free)) = totals.get_mut(text.as_str()) else { return u32::MAX };
        let room = limit.unwrap_or(u32::MAX).saturating_sub(used).saturating_sub(total.held);
        *free = Some(free.map_or(room, |free| free.min(room)));
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(total.needed))
    });
    let mut grant = |(name, claim): (&String, &Claim)| {
        let (total, free) = totals.get_mut(name.as_str())?;
        let free = free.get_or_insert(total.limit.saturating_sub(total.held));
        let more = claim.needed.saturating_sub(claim.held).min(*free);
        *free -= more;
        (more > 0).then(|| (name.clone(), claim.held + more))
    };
    claims.iter().map(|claims| claims.iter().filter_map(&mut grant).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u32 = 6;

    #[derive(Default)]
    struct Process {
        allowed: u32,
        used: u32,
        waiting: u32,
        claims: Claims,
        grants: Grants,
    }

    impl Process {
        fn share(&mut self, allot: &mut Allot<'_>) {
            let Self { allowed, used, waiting, .. } = *self;
            let needed = (used + waiting).min(LIMIT);
            let standing = Standing { limit: Some(LIMIT), allowed, used, needed };
            self.allowed = allot(&"limit", standing).min(LIMIT);
        }

        fn report(&mut self) {
            let grants = std::mem::take(&mut self.grants);
            self.claims = claim(&grants, |allot| self.share(allot));
        }

        fn serve(&mut self) {
            let more = self.allowed.saturating_sub(self.used).min(self.waiting);
            (self.used, self.waiting) = (self.used + more, self.waiting - more);
        }
    }

    /// Clients come and go between any two steps of a round.
    fn round(
        [first, second, newest]: &mut [Process; 3],
        mut meanwhile: impl FnMut([&mut Process; 3]),
    ) {
        first.report();
        meanwhile([first, second, newest]);
        second.report();
        meanwhile([first, second, newest]);
        let grants = cede(&[&first.claims, &second.claims], |allot| newest.share(allot));
        [first.grants, second.grants] = grants.try_into().unwrap();
        meanwhile([first, second, newest]);
    }

    #[test]
    fn three_processes_never_exceed_a_limit_and_all_their_clients_are_served() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut processes: [Process; 3] = Default::default();
            processes[0].allowed = LIMIT;
            for is_busy in (0..100).map(|count| count < 30) {
                round(&mut processes, |mut all| {
                    for process in &mut all {
                        process.waiting += u32::from(is_busy && random.u8(..3) == 0);
                        process.used -= u32::from(process.used > 0 && random.bool());
                        process.serve();
                    }
                    assert!(all.iter().map(|it| it.used).sum::<u32>() <= LIMIT, "seed {seed}");
                });
            }
            assert!(processes.iter().all(|it| it.waiting == 0), "seed {seed}");
            assert_eq!(processes[2].allowed, LIMIT);
        }
    }

    #[test]
    fn a_limit_that_the_newest_process_does_not_have_still_holds_for_the_others() {
        let claim =
            |held, needed| Claims::from([("pool".to_owned(), Claim { held, needed, limit: 9 })]);
        let grant = |allowance| Grants::from([("pool".to_owned(), allowance)]);
        assert_eq!(cede(&[&claim(1, 9)], |_| {}), [grant(9)]);
        assert_eq!(cede(&[&claim(2, 2), &claim(3, 9)], |_| {}), [Grants::new(), grant(7)]);
    }
}
