//! The format of index entries: lists of byte strings, which may be lists in turn.
//!
//! A decision reads them in place and steps over what it doesn't need, so a large role costs no
//! allocation, and little more than a glance at each rule.

/// Stands for a length that follows in four bytes. A shorter one is its own byte.
const LONG: u8 = u8::MAX;

pub(crate) fn pack<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut packed = Vec::new();
    for item in items {
        append(&mut packed, item.as_ref());
    }
    packed
}

fn append(packed: &mut Vec<u8>, item: &[u8]) {
    if item.len() < usize::from(LONG) {
        packed.push(item.len() as u8);
    } else {
        packed.push(LONG);
        packed.extend((item.len() as u32).to_le_bytes());
    }
    packed.extend_from_slice(item);
}

/// The items that [`pack`] was given.
#[derive(Clone)]
pub(crate) struct List<'a>(pub &'a [u8]);

impl<'a> List<'a> {
    /// The next item, read as a record's next field.
    pub(crate) fn field(&mut self) -> &'a [u8] {
        self.next().unwrap_or_default()
    }

    pub(crate) fn list(&mut self) -> Self {
        Self(self.field())
    }

    pub(crate) fn text(&mut self) -> &'a str {
        str::from_utf8(self.field()).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for List<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = match self.0.split_first()? {
            (&LONG, rest) => rest.split_first_chunk().map(|(length, rest)| (u32::from_le_bytes(*length), rest))?,
            (&length, rest) => (length.into(), rest),
        };
        let (item, rest) = rest.split_at_checked(length as usize)?;
        self.0 = rest;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_of_any_length_come_back() {
        let items = [0, 1, 254, 255, 256, 70_000, 0].map(|length| vec![LONG; length]);
        assert!(List(&pack(&items)).eq(&items));
    }
}
