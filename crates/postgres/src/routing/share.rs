//! Sharing reads between the primary and the standbys, and among those by a rule or for a session.

use crate::cluster::View;

/// The whole of the range that a draw is from.
const RANGE: u64 = 1 << 32;

/// What decides on the server for one read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lot {
    pub(crate) draw: u32,
    /// The client has the same `draw` for all its reads, and so is to have the same server.
    pub(crate) is_lasting: bool,
    pub(crate) lean: Option<Lean>,
}

/// Where a rule sends `share` hundredths of a client's reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lean {
    pub(crate) to: Aim,
    pub(crate) share: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    Primary,
    AnyStandby,
    /// The one in this slot.
    Server(usize),
}

impl Lot {
    /// Only a standby that is not among `tried` is given as [`Aim::Server`].
    pub(crate) fn aim(self, view: &View, tried: &[usize]) -> Aim {
        let all = Field { view, tried, has_primary: true, without: None };
        let standbys = Field { has_primary: false, ..all };
        let draw = u64::from(self.draw);
        let Some(Lean { to, share }) = self.lean else { return all.draw(draw, self.is_lasting) };
        let part = RANGE * u64::from(share) / 100;
        let is_favoured = draw < part;
        // Stretched, so that it is as good as a new draw.
        let draw =
            if is_favoured { draw * RANGE / part } else { (draw - part) * RANGE / (RANGE - part) };
        let field = match (to, is_favoured) {
            (Aim::Primary, true) | (Aim::AnyStandby, false) => return Aim::Primary,
            (Aim::Primary, false) | (Aim::AnyStandby, true) => standbys,
            (Aim::Server(server), true) if view.primary == Some(server) => return Aim::Primary,
            (Aim::Server(server), true) if all.weights().any(|(it, _)| it == server) => return to,
            (Aim::Server(server), _) if view.primary == Some(server) => standbys,
            (Aim::Server(server), _) => Field { without: Some(server), ..all },
        };
        field.draw(draw, self.is_lasting)
    }
}

/// The servers that a draw is among.
#[derive(Clone, Copy)]
struct Field<'a> {
    view: &'a View,
    tried: &'a [usize],
    has_primary: bool,
    without: Option<usize>,
}

impl Field<'_> {
    fn draw(self, draw: u64, is_lasting: bool) -> Aim {
        let primary = if self.has_primary { u64::from(self.view.primary_weight) } else { 0 };
        let total = primary + self.weights().map(|(_, weight)| weight).sum::<u64>();
        let (point, mut passed) = (draw * total / RANGE, primary);
        let drawn = self.weights().find(|(_, weight)| {
            passed += weight;
            point < passed
        });
        match drawn {
            None if self.without.is_some() => Aim::Primary,
            Some(_) if point < primary => Aim::Primary,
            Some((server, _)) if is_lasting || self.without.is_some() => Aim::Server(server),
            // That takes their loads into account, and tells why if there is none.
            _ => Aim::AnyStandby,
        }
    }

    /// Of the standbys, each after its slot.
    fn weights(self) -> impl Iterator<Item = (usize, u64)> {
        let standbys = self.view.standbys.iter().map(|it| (it.server, u64::from(it.weight)));
        standbys.filter(move |(it, _)| !self.tried.contains(it) && self.without != Some(*it))
    }
}

#[cfg(test)]
mod tests {
    use super::super::spread::tests::standby;
    use super::*;

    /// Of a hundred even draws, those for each of four servers. The first is the primary, and the
    /// last has no weight.
    fn shares(lean: Option<(Aim, u32)>, tried: &[usize]) -> [u32; 4] {
        let standbys = vec![standby(1, 1, 0), standby(2, 3, 0), standby(3, 0, 0)];
        let view = View { primary: Some(0), primary_weight: 1, standbys, ..View::default() };
        let (lean, mut counts) = (lean.map(|(to, share)| Lean { to, share }), [0; 4]);
        for step in 0..100 {
            let draw = ((2 * step + 1) * RANGE / 200) as u32;
            match (Lot { draw, is_lasting: true, lean }).aim(&view, tried) {
                Aim::Server(server) => counts[server] += 1,
                _ => counts[0] += 1,
            }
        }
        counts
    }

    #[test]
    fn all_servers_share_by_weight() {
        assert_eq!(shares(None, &[]), [20, 20, 60, 0]);
        assert_eq!(shares(None, &[2]), [50, 50, 0, 0]);
    }

    #[test]
    fn a_rule_takes_its_share_and_the_rest_goes_elsewhere() {
        assert_eq!(shares(Some((Aim::Primary, 60)), &[]), [60, 10, 30, 0]);
        assert_eq!(shares(Some((Aim::AnyStandby, 40)), &[]), [60, 10, 30, 0]);
        assert_eq!(shares(Some((Aim::Server(2), 20)), &[]), [40, 40, 20, 0]);
        assert_eq!(shares(Some((Aim::Server(0), 0)), &[]), [0, 25, 75, 0]);
    }

    #[test]
    fn a_named_server_needs_no_weight_and_others_stand_in_for_it() {
        assert_eq!(shares(Some((Aim::Server(3), 100)), &[]), [0, 0, 0, 100]);
        assert_eq!(shares(Some((Aim::Server(3), 100)), &[3]), [20, 20, 60, 0]);
    }
}
