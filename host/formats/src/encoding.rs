//! Text from the bytes that editors and shells save.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not UTF-8 or UTF-16 text; save the file as UTF-8")]
pub struct EncodingError {
    pub line: usize,
}

impl EncodingError {
    fn after(good: &[u8]) -> Self {
        Self { line: 1 + good.iter().filter(|&&byte| byte == b'\n').count() }
    }
}

/// Reads UTF-8 or UTF-16 of either byte order, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    let mut text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map_err(|error| EncodingError::after(&bytes[..error.valid_up_to()]))?.to_owned(),
    };
    // UTF-32, binary files and the holes that a crash leaves all decode to NULs.
    if let Some((good, _)) = text.split_once('\0') {
        return Err(EncodingError::after(good.as_bytes()));
    }
    let marks = text.len() - text.trim_start_matches('\u{FEFF}').len();
    text.drain(..marks);
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, EncodingError> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| EncodingError::after(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(EncodingError::after(text.as_bytes())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "a: é😀\n";
        for saved in [text.to_owned(), format!("\u{FEFF}{text}")] {
            let utf16 = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect::<Vec<_>>();
            for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                assert_eq!(decode(&bytes).as_deref(), Ok(text));
            }
        }
    }

    #[test]
    fn other_bytes_are_refused_with_their_line() {
        assert_eq!(decode(b"a: 1\nb: caf\xE9\n"), Err(EncodingError { line: 2 }));
        assert_eq!(decode(b"\xFF\xFEa\0\n\0b"), Err(EncodingError { line: 2 }));
        assert_eq!(decode(b"\xFF\xFE\0\0a\0\0\0"), Err(EncodingError { line: 1 }));
        assert_eq!(decode(b"a: 1\n\0\0\0"), Err(EncodingError { line: 2 }));
    }
}
