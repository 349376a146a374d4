use exports::reeve::plugin::order::{Edge, Gate, Guest, Member, Origin, Strength};

use super::{Exports, call};
use crate::{Order, Set};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package reeve:sdk-order; world order-hook { export reeve:plugin/order@1.0.0; }",
    with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
    generate_all,
    pub_export_macro: true,
});

impl<P: Order> Guest for Exports<P> {
    fn order(set: Vec<Member>, extra: String) -> Result<Vec<Edge>, String> {
        let member = |Member { reference, entries }| crate::Member {
            reference: reference.into(),
            entries: entries.into_iter().map(|entry| crate::Entry { key: entry.key, value: entry.value }).collect(),
        };
        call(|plugin: &P, _| {
            let set = Set { members: set.into_iter().map(member).collect(), purpose: serde_json::from_str(&extra)? };
            let edges = plugin.order(&set)?;
            // The instance ends with this call, and freeing a large set takes time.
            std::mem::forget(set);
            Ok(edges.into_iter().map(edge).collect())
        })
    }
}

/// A `usize` has 32 bits here.
fn edge(crate::Edge { first, then, gate, strength, reason }: crate::Edge) -> Edge {
    Edge {
        first: match first {
            crate::Origin::Member(position) => Origin::Member(position as u32),
            crate::Origin::Outside(reference) => Origin::Outside((*reference).into()),
        },
        then: then as u32,
        gate: match gate {
            crate::Gate::Exists => Gate::Exists,
            crate::Gate::Ready => Gate::Ready,
            crate::Gate::Established => Gate::Established,
        },
        strength: match strength {
            crate::Strength::Soft => Strength::Soft,
            crate::Strength::Hard => Strength::Hard,
            crate::Strength::Holds => Strength::Holds,
        },
        reason,
    }
}
