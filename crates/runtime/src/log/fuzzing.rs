//! Text on its way into a log, for a fuzz target.

use stillwell_config::log::Format;

use super::escape;

/// It stays one value on one line, and in JSON it reads back as it was.
pub fn logged_text(bytes: &[u8]) {
    let (text, mut line, mut json) = (String::from_utf8_lossy(bytes), String::new(), String::new());
    escape::write_message(&text, &mut line);
    escape::write_quoted(bytes, Format::Text, &mut line);
    escape::write_quoted(bytes, Format::Json, &mut json);
    assert!(!line.contains(char::is_control) && !json.contains(char::is_control));
    let read: String = serde_json::from_str(&json).expect("it is a string of JSON");
    assert!(read == text || str::from_utf8(bytes).is_err());
    assert_eq!(escape::unquoted(&format!("{text:?}")).as_deref(), Some(&*text));
    escape::unquoted(&text);
}
