//! SASLprep (RFC 4013) as PostgreSQL does it, since the server's keys are the ones that must fit.
//!
//! The RFC, and `stringprep::saslprep`, look for forbidden text after normalizing. The server and
//! libpq look before.

use stringprep::tables;
use unicode_normalization::UnicodeNormalization;

const FORBIDDEN: [fn(char) -> bool; 9] = [
    tables::ascii_control_character,
    tables::non_ascii_control_character,
    tables::private_use,
    tables::non_character_code_point,
    tables::inappropriate_for_plain_text,
    tables::inappropriate_for_canonical_representation,
    tables::change_display_properties_or_deprecated,
    tables::tagging_character,
    tables::unassigned_code_point,
];

/// `None` if the password is to be used as it is.
pub(super) fn prepare(password: &[u8]) -> Option<String> {
    let mapped: String = str::from_utf8(password)
        .ok()?
        .chars()
        .map(|it| if tables::non_ascii_space_character(it) { ' ' } else { it })
        .filter(|&it| !tables::commonly_mapped_to_nothing(it))
        .collect();
    let has_one_direction = !mapped.contains(tables::bidi_r_or_al)
        || mapped.starts_with(tables::bidi_r_or_al)
            && mapped.ends_with(tables::bidi_r_or_al)
            && !mapped.contains(tables::bidi_l);
    let is_allowed = !FORBIDDEN.into_iter().any(|is_forbidden| mapped.contains(is_forbidden));
    (!mapped.is_empty() && is_allowed && has_one_direction).then(|| mapped.nfkc().collect())
}
