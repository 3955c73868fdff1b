//! The machine's files about names, for a fuzz target.

use stillwell_config::dns::Dns;

use super::system::{Search, in_hosts};

/// Whatever a `resolv.conf` says, there is somebody to ask, and a name is also tried as it is.
pub fn system_file(text: &str) {
    let search = Search::new(&Dns::default(), text);
    assert!(!search.nameservers.is_empty());
    assert!(search.full_names("app").contains(&"app.".to_owned()));
    assert_eq!(in_hosts(text, "app"), in_hosts(text, "APP."));
}
