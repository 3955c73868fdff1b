//! What the C library knows about this machine: its users, its networks and the names of others.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::{io, ptr};

use rustix::net::SocketAddrAny;
use stillwell_config::hba::Network;

use crate::Offload;

/// Ample for the texts of one user's record.
pub(crate) const RECORD_LIMIT: usize = 16 * 1024;

/// The name of a system user. The answer may come from a directory service, so it is waited for.
pub async fn user_name(id: u32) -> Option<String> {
    static LOOKUPS: Offload = Offload::new();
    LOOKUPS.run(move || read_user_name(id)).await.ok()?
}

fn read_user_name(id: u32) -> Option<String> {
    let (mut record, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
    let mut texts = vec![0; RECORD_LIMIT];
    // SAFETY: each pointer is to memory of ours, of the size that the call is told or expects.
    unsafe {
        libc::getpwuid_r(id, record.as_mut_ptr(), texts.as_mut_ptr(), texts.len(), &mut found)
    };
    // SAFETY: `found` is null, or else points to `record`, whose name is a C string in `texts`.
    let name = unsafe { CStr::from_ptr(found.as_ref()?.pw_name) };
    name.to_str().ok().map(str::to_owned)
}

/// The name of `address`, if that name leads back to it: whoever has an address can give it any name.
pub async fn host_name(address: IpAddr) -> Option<String> {
    static LOOKUPS: Offload = Offload::new();
    let leads_back = move |name: &String| {
        // An address in the place of a name would lead back to itself.
        name.parse::<IpAddr>().is_err()
            && (&**name, 0).to_socket_addrs().is_ok_and(|mut all| all.any(|it| it.ip() == address))
    };
    LOOKUPS.run(move || read_host_name(address).filter(leads_back)).await.ok()?
}

fn read_host_name(address: IpAddr) -> Option<String> {
    let address = SocketAddrAny::from(SocketAddr::new(address, 0));
    let mut name = [0_u8; libc::NI_MAXHOST as usize];
    // SAFETY: the address and the name are of the sizes that the call is told.
    let outcome = unsafe {
        libc::getnameinfo(
            address.as_ptr().cast(),
            address.addr_len(),
            name.as_mut_ptr().cast(),
            libc::NI_MAXHOST,
            ptr::null_mut(),
            0,
            libc::NI_NAMEREQD,
        )
    };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| outcome == 0)?;
    name.to_str().ok().map(str::to_owned)
}

/// The address and mask of each interface.
pub fn interfaces() -> io::Result<Vec<Network>> {
    let mut list = ptr::null_mut();
    // SAFETY: the call only writes a pointer to `list`.
    if unsafe { libc::getifaddrs(&mut list) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let (mut networks, mut next) = (Vec::new(), list);
    // SAFETY: each link is null or valid until the list is freed.
    while let Some(interface) = unsafe { next.as_ref() } {
        // SAFETY: both are null, or whole addresses of the family that they name.
        let found =
            unsafe { ip_address(interface.ifa_addr).zip(ip_address(interface.ifa_netmask)) };
        networks.extend(found.map(|(address, mask)| Network { address, mask }));
        next = interface.ifa_next;
    }
    // SAFETY: the list came from `getifaddrs`, and nothing points into it any more.
    unsafe { libc::freeifaddrs(list) };
    Ok(networks)
}

/// # Safety
///
/// `address` is null, or points to a whole address of the family that it names.
unsafe fn ip_address(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: as the caller promises.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some(address.sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some(address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_has_a_name_and_an_unused_id_has_none() {
        assert_eq!(read_user_name(0).as_deref(), Some("root"));
        assert_eq!(read_user_name(3_999_999_999), None);
    }

    #[test]
    fn loopback_is_among_the_interfaces() {
        let loopback = Network { address: [127, 0, 0, 1].into(), mask: [255, 0, 0, 0].into() };
        assert!(interfaces().unwrap().contains(&loopback));
    }
}
