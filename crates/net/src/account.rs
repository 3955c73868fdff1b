//! The system user that the process becomes once it has its sockets.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::{io, ptr};

use rustix::process::{getegid, geteuid};

use crate::host::RECORD_LIMIT;

/// A group's record lists its members.
const GROUP_LIMIT: usize = 64 * RECORD_LIMIT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub user: u32,
    pub group: u32,
    /// `None` for a number that the system has no record of.
    name: Option<CString>,
}

/// Whose a file is to be. What is `None` is left as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub user: Option<u32>,
    pub group: Option<u32>,
}

impl Account {
    /// Takes names or numbers. Without a `group`, it is the user's own.
    pub fn find(user: &str, group: Option<&str>) -> io::Result<Self> {
        match (Self::recorded(user), user.parse(), Owner::find(None, group)?.group) {
            (Some(found), _, group) => Ok(Self { group: group.unwrap_or(found.group), ..found }),
            (None, Ok(user), Some(group)) => Ok(Self { user, group, name: None }),
            (None, Ok(user), None) => Err(missing(format!("user {user} needs a `group`"))),
            (None, Err(_), _) => Err(missing(format!("there is no user {user:?}"))),
        }
    }

    fn recorded(user: &str) -> Option<Self> {
        let (mut record, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
        let (name, mut texts) = (CString::new(user).ok()?, vec![0; RECORD_LIMIT]);
        let (into, space, size) = (record.as_mut_ptr(), texts.as_mut_ptr(), texts.len());
        // SAFETY: each pointer is to memory of ours, of the size that the call is told or expects.
        // Afterwards `found` is null, or else points to `record`, whose name is a C string in `texts`.
        unsafe {
            match user.parse() {
                Ok(id) => libc::getpwuid_r(id, into, space, size, &mut found),
                Err(_) => libc::getpwnam_r(name.as_ptr(), into, space, size, &mut found),
            };
            let found = found.as_ref()?;
            let name = Some(CStr::from_ptr(found.pw_name).to_owned());
            Some(Self { user: found.pw_uid, group: found.pw_gid, name })
        }
    }

    pub fn is_current(&self) -> bool {
        (geteuid().as_raw(), getegid().as_raw()) == (self.user, self.group)
    }

    /// Every thread takes on the user and its groups, for good. Only root may do so.
    pub fn assume(&self) -> io::Result<()> {
        // SAFETY: the name is a C string, and an empty list of groups is not read. It is the C
        // library that is called, since the kernel would change the calling thread alone.
        let has_failed = unsafe {
            let joined = match &self.name {
                Some(name) => libc::initgroups(name.as_ptr(), self.group),
                None => libc::setgroups(0, ptr::null()),
            };
            joined != 0 || libc::setgid(self.group) != 0 || libc::setuid(self.user) != 0
        };
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Owner {
    /// Takes names or numbers.
    pub fn find(user: Option<&str>, group: Option<&str>) -> io::Result<Self> {
        let id = |kind, name: Option<&str>, look_up: fn(&str) -> Option<u32>| {
            let Some(name) = name else { return Ok(None) };
            let found = name.parse().ok().or_else(|| look_up(name));
            found.map(Some).ok_or_else(|| missing(format!("there is no {kind} {name:?}")))
        };
        let user = id("user", user, |name| Some(Account::recorded(name)?.user))?;
        Ok(Self { user, group: id("group", group, group_id)? })
    }
}

fn missing(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, what)
}

fn group_id(name: &str) -> Option<u32> {
    let (mut record, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
    let (name, mut texts) = (CString::new(name).ok()?, vec![0; GROUP_LIMIT]);
    let (into, space, size) = (record.as_mut_ptr(), texts.as_mut_ptr(), texts.len());
    // SAFETY: as for a user's record.
    unsafe {
        libc::getgrnam_r(name.as_ptr(), into, space, size, &mut found);
        Some(found.as_ref()?.gr_gid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_found_and_what_is_missing_is_named() {
        let find = |user, group| {
            let found = Account::find(user, group).map_err(|error| error.to_string());
            found.map(|account| (account.user, account.group))
        };
        assert_eq!(find("root", None), Ok((0, 0)));
        assert_eq!(find("0", Some("77")), Ok((0, 77)));
        assert_eq!(find("3999999999", Some("root")), Ok((3_999_999_999, 0)));
        assert_eq!(find("3999999999", None), Err("user 3999999999 needs a `group`".into()));
        assert_eq!(find("no-such", None), Err("there is no user \"no-such\"".into()));
        assert_eq!(find("root", Some("no-such")), Err("there is no group \"no-such\"".into()));
    }
}
