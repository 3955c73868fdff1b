//! One number for all texts of a shape.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;

use super::Dialect;
use super::lexer::Lexer;
use super::token::{Kind, Token};

/// The same for texts that differ only in constants, comments, spacing and the case of words. A
/// list of constants counts as one. The key is random, so clients can't make two shapes collide.
pub(crate) fn fingerprint(text: &[u8], dialect: Dialect) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let (mut hasher, mut lexer) = (KEY.build_hasher(), Lexer::new(text, dialect));
    loop {
        if lexer.peek().is_some() {
            statement(&mut lexer, &mut hasher);
            hasher.write_u8(b';');
        }
        if !lexer.skip_statement() {
            return hasher.finish();
        }
    }
}

fn statement(lexer: &mut Lexer<'_>, hasher: &mut impl Hasher) {
    let mut is_after_constant = false;
    while let Some(token) = lexer.next() {
        let is_constant = match token.kind {
            Kind::Symbol(b'.' | b',') if is_after_constant => true,
            Kind::Symbol(b'.' | b'-' | b'+') => lexer.peek().is_some_and(is_number),
            _ => {
                is_number(token) || token.is_constant() || token.is_any(&["true", "false", "null"])
            }
        };
        if is_number(token) && lexer.rest().first().is_some_and(u8::is_ascii_alphabetic) {
            // The rest of `1e5` or `0xff`.
            lexer.next();
        }
        match token.kind {
            _ if is_constant && is_after_constant => continue,
            _ if is_constant => hasher.write_u8(b'?'),
            Kind::Quoted(_) => hasher.write(token.body),
            _ => token.body.iter().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase())),
        }
        hasher.write_u8(0);
        is_after_constant = is_constant;
    }
}

/// Or a parameter.
fn is_number(token: Token<'_>) -> bool {
    token.kind == Kind::Other
}
