//! The reply of `lookup-linked` in `wit/host.wit`.

use std::collections::BTreeMap;

use crate::{Items, Packed};

const OFFSET_BYTES: usize = size_of::<u32>();
/// These hold the usual values, and the usual reply.
const VALUES_CAPACITY: usize = 256;
const REPLY_CAPACITY: usize = 1000;

/// Values of the index that each name another key, together with the values of those keys.
pub struct Linked(Packed);

impl Linked {
    /// Each value is a packed list, whose item at the position `link` is a key. `lookup` adds one key's values to a
    /// list, and is called once for each distinct link.
    #[doc(hidden)]
    pub fn gather<Error>(
        keys: &mut Items,
        link: usize,
        mut lookup: impl FnMut(&[u8], &mut Packed) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut values = Packed::with_capacity(VALUES_CAPACITY);
        keys.try_for_each(|key| lookup(key, &mut values))?;
        let link_of = |value| Items::new(value).nth(link).unwrap_or_default();

        let (mut reply, mut offsets) = (Packed::with_capacity(REPLY_CAPACITY), BTreeMap::new());
        reply.nest(|lists| {
            for key in values.items().map(link_of) {
                if !offsets.contains_key(key) {
                    offsets.insert(key, u32::try_from(lists.as_ref().len()).unwrap_or(u32::MAX));
                    lists.nest(|list| lookup(key, list))?;
                }
            }
            Ok(())
        })?;
        for value in values.items() {
            reply.push_joined(&[&offsets[link_of(value)].to_le_bytes(), value]);
        }
        Ok(Self(reply))
    }

    /// The values of all the keys in their order, each with the values of its link.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Items<'_>)> {
        self.0.items().skip(1).filter_map(|item| {
            let (offset, value) = item.split_first_chunk::<OFFSET_BYTES>()?;
            Some((value, Items::new(self.0.as_ref().get(u32::from_le_bytes(*offset) as usize..)?).list()))
        })
    }
}

impl From<Vec<u8>> for Linked {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<Linked> for Vec<u8> {
    fn from(linked: Linked) -> Self {
        linked.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reply, and the keys that were looked up.
    fn gather(keys: &[&str]) -> (Result<Linked, String>, Vec<String>) {
        let mut asked = Vec::new();
        let linked = Linked::gather(&mut Packed::from_iter(keys).items(), 1, |key, values| {
            asked.push(String::from_utf8_lossy(key).into_owned());
            match key {
                b"ann" => values.extend([["1", "edit"], ["2", "gone"]].map(Packed::from_iter)),
                b"team" => values.extend([Packed::from_iter(["3", "edit"]), Packed::from_iter(["4"])]),
                b"bob" => values.push(Packed::from_iter(["5", "out"])),
                b"edit" => values.extend(["x", "y"]),
                b"out" => return Err("unavailable".to_owned()),
                _ => {}
            }
            Ok(())
        });
        (linked, asked)
    }

    #[test]
    fn each_value_comes_with_those_of_its_link_which_is_read_once() {
        let (linked, asked) = gather(&["ann", "nobody", "team"]);
        let text = |(value, linked): (&[u8], Items)| {
            format!("{}:{}", Items::new(value).text(), String::from_utf8_lossy(&Vec::from_iter(linked).concat()))
        };
        assert_eq!(Vec::from_iter(linked.unwrap().iter().map(text)), ["1:xy", "2:", "3:xy", "4:"]);
        assert_eq!(asked, ["ann", "nobody", "team", "edit", "gone", ""]);
    }

    #[test]
    fn a_link_that_cannot_be_read_fails_it_all() {
        assert_eq!(gather(&["ann", "bob"]).0.err().as_deref(), Some("unavailable"));
    }

    #[test]
    fn the_reply_has_these_bytes() {
        let reply = Vec::from(gather(&["ann"]).0.unwrap());
        let lists = &b"\x12\0\0\0\x0a\0\0\0\x01\0\0\0x\x01\0\0\0y\0\0\0\0"[..];
        let first = b"\x11\0\0\0\x04\0\0\0\x01\0\0\x001\x04\0\0\0edit";
        let second = b"\x11\0\0\0\x12\0\0\0\x01\0\0\x002\x04\0\0\0gone";
        assert_eq!(reply, [lists, first, second].concat());
    }
}
