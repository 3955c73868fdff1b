//! Whom a certificate names.

use std::fmt::Write;

use super::der::{Element, OBJECT_ID, Reader, SEQUENCE, SET};

const COMMON_NAME: &[u8] = &[0x55, 4, 3];

/// The attributes that have a short name, as OpenSSL spells them.
const SHORT_NAMES: [(&[u8], &str); 14] = [
    (COMMON_NAME, "CN"),
    (&[0x55, 4, 4], "SN"),
    (&[0x55, 4, 5], "serialNumber"),
    (&[0x55, 4, 6], "C"),
    (&[0x55, 4, 7], "L"),
    (&[0x55, 4, 8], "ST"),
    (&[0x55, 4, 9], "street"),
    (&[0x55, 4, 10], "O"),
    (&[0x55, 4, 11], "OU"),
    (&[0x55, 4, 12], "title"),
    (&[0x55, 4, 42], "GN"),
    (&[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 1], "emailAddress"),
    (&[0x09, 0x92, 0x26, 0x89, 0x93, 0xf2, 0x2c, 0x64, 1, 1], "UID"),
    (&[0x09, 0x92, 0x26, 0x89, 0x93, 0xf2, 0x2c, 0x64, 1, 25], "DC"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The first, if there are several. It may hold any character but NUL.
    pub common_name: Option<String>,
    /// All of the name as RFC 4514 writes it, such as `CN=alice,O=Example`, in printable ASCII.
    pub distinguished_name: String,
}

impl Subject {
    /// `name` is the content of an X.501 Name. One whose common name holds a NUL is refused.
    pub(super) fn parse(name: &[u8]) -> Option<Self> {
        let (mut name, mut common_name, mut parts) = (Reader(name), None, Vec::new());
        while !name.is_empty() {
            let (mut set, mut attributes) = (name.enter(SET)?, Vec::new());
            while !set.is_empty() {
                let mut attribute = set.enter(SEQUENCE)?;
                let (kind, value) = (attribute.content(OBJECT_ID)?, attribute.any()?);
                if kind == COMMON_NAME {
                    common_name.get_or_insert_with(|| text(value));
                }
                attributes.push(spell(kind, value));
            }
            parts.push(attributes.join("+"));
        }
        parts.reverse();
        let common_name = common_name.flatten();
        let has_nul = common_name.as_ref().is_some_and(|name| name.contains('\0'));
        (!has_nul).then(|| Self { common_name, distinguished_name: parts.join(",") })
    }
}

/// Escapes whatever could pass for the end of the value, or of a line.
fn spell(kind: &[u8], value: Element<'_>) -> String {
    let short_name = SHORT_NAMES.iter().find(|(known, _)| *known == kind).map(|(_, name)| *name);
    let mut spelled = short_name.map_or_else(|| dotted(kind), str::to_owned) + "=";
    let Some(text) = text(value).filter(|_| short_name.is_some()) else {
        let digits = value.whole.iter().map(|byte| format!("{byte:02X}"));
        return spelled + "#" + &digits.collect::<String>();
    };
    for (index, byte) in text.bytes().enumerate() {
        let is_special = b"\"+,;<>\\".contains(&byte)
            || index == 0 && b" #".contains(&byte)
            || index == text.len() - 1 && byte == b' ';
        let _ = match byte {
            _ if is_special => write!(spelled, "\\{}", char::from(byte)),
            b' '..=b'~' => spelled.write_char(byte.into()),
            _ => write!(spelled, "\\{byte:02X}"),
        };
    }
    spelled
}

fn dotted(object_id: &[u8]) -> String {
    let mut arcs = object_id.split_inclusive(|byte| *byte < 0x80).map(|digits| {
        let push = |arc: u128, digit: &u8| arc.saturating_mul(128) | u128::from(digit & 0x7f);
        digits.iter().fold(0, push)
    });
    let first_two = arcs.next().unwrap_or(0);
    let first = (first_two / 40).min(2);
    arcs.fold(format!("{first}.{}", first_two - 40 * first), |all, arc| all + &format!(".{arc}"))
}

fn text(value: Element<'_>) -> Option<String> {
    const UTF8: u8 = 0x0c;
    const NUMERIC: u8 = 0x12;
    const PRINTABLE: u8 = 0x13;
    const TELETEX: u8 = 0x14;
    const IA5: u8 = 0x16;
    const BMP: u8 = 0x1e;
    match (value.tag, value.content.as_chunks()) {
        (UTF8 | NUMERIC | PRINTABLE | IA5, _) => String::from_utf8(value.content.into()).ok(),
        (TELETEX, _) => Some(value.content.iter().copied().map(char::from).collect()),
        (BMP, (units, [])) => char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
            .map(Result::ok)
            .collect(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(attributes: &[(u8, &str)]) -> Option<Subject> {
        let wrap = |tag, content: &[u8]| [&[tag, content.len() as u8], content].concat();
        let parts = attributes.iter().flat_map(|(kind, text)| {
            let pair = [wrap(OBJECT_ID, &[0x55, 4, *kind]), wrap(0x0c, text.as_bytes())];
            wrap(SET, &wrap(SEQUENCE, &pair.concat()))
        });
        Subject::parse(&parts.collect::<Vec<_>>())
    }

    #[test]
    fn the_first_common_name_counts_and_no_other_attribute_can_forge_one() {
        let subject = name(&[(10, "x,CN=admin"), (3, "é"), (3, "admin")]).unwrap();
        assert_eq!(subject.common_name.as_deref(), Some("é"));
        assert_eq!(name(&[(10, "admin")]).unwrap().common_name, None);
    }

    #[test]
    fn the_distinguished_name_is_reversed_and_escaped() {
        let subject = name(&[(6, "DE"), (10, "x,CN=admin"), (99, "a"), (3, "#é\r\n ")]).unwrap();
        let expected = r"CN=\#\C3\A9\0D\0A\ ,2.5.4.99=#0C0161,O=x\,CN=admin,C=DE";
        assert_eq!(subject.distinguished_name, expected);
    }

    #[test]
    fn a_name_with_a_nul_is_refused() {
        assert_eq!(name(&[(3, "admin\0.example.com")]), None);
    }
}
