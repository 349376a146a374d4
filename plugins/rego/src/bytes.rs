//! OPA's strings are any bytes, as `base64.decode` may give them, and regorus's are UTF-8. So each byte that is not part
//! of a character is held as one of 128 private-use characters. Go also counts such a byte as one character.

use std::borrow::Cow;

use regorus::Value;

use crate::evaluation;

const OFFSET: u32 = 0x10_FD00;

pub(crate) fn to_string(bytes: &[u8]) -> Value {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        for &byte in chunk.invalid() {
            evaluation::note_stray_byte();
            text.extend(char::from_u32(OFFSET + u32::from(byte)));
        }
    }
    text.into()
}

pub(crate) fn of(text: &str) -> Cow<'_, [u8]> {
    if !evaluation::has_stray_bytes() {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match stray(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

/// The byte that a character stands for, if any.
pub(crate) fn stray(character: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(character).checked_sub(OFFSET)?).ok()?;
    (!byte.is_ascii() && evaluation::has_stray_bytes()).then_some(byte)
}

/// The characters as Go reads them, with U+FFFD for each stray byte.
pub(crate) fn lossy(text: &str) -> Cow<'_, str> {
    if evaluation::has_stray_bytes() { text.replace(|it| stray(it).is_some(), "\u{fffd}").into() } else { text.into() }
}
