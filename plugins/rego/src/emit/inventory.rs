//! Writes a read of `data.inventory` that asks for as little as the body allows.

use std::collections::{BTreeMap, VecDeque};

use regorus::{Value, unstable::BoolOp};

use super::{Emitter, Register, Result};
use crate::{
    builtins::internal,
    data::{Key, Reference},
    ir::{Callee, Op, Operand, Root, Step, Var},
};

/// Stands for every key. No key of the inventory is null.
const EVERY: Operand = Operand::Constant(Value::Null);

impl Emitter<'_> {
    /// Returns the register that holds the answer.
    pub(super) fn read_inventory(
        &mut self,
        step: &Step,
        keys: &[Operand],
        later: &VecDeque<&Step>,
    ) -> Result<Register> {
        let dest = self.register()?;
        let start = self.mark();
        let path = self.known(keys);
        let filter = step.result.and_then(|result| self.filter(result, &path, later));
        self.references.push(Reference { path: describe(&path), filter: filter.as_ref().map(|it| describe(&it.0)) });
        let (long_path, wanted) = filter.unwrap_or((path, EVERY));
        let parts = self.load_all([Operand::Constant(keys.len().into()), wanted].iter().chain(&long_path))?;
        self.array(parts, dest);
        self.call_builtin(internal::READ, &[dest], dest);
        self.restore(start);
        Ok(dest)
    }

    fn known(&self, keys: &[Operand]) -> Vec<Operand> {
        keys.iter().map(|key| if self.is_bound(key) { key.clone() } else { EVERY }).collect()
    }

    /// Looks for a later step that compares a field of the document with a value that is known now, as in
    /// `other.spec.rules[_].host == host`. Every solution passes that step, so no other document can be part of one.
    /// A value from the input is preferred to a constant, which many documents may have.
    fn filter(&self, document: Var, path: &[Operand], later: &VecDeque<&Step>) -> Option<(Vec<Operand>, Operand)> {
        let mut paths = BTreeMap::from([(document, path.to_vec())]);
        let mut found = Vec::new();
        for step in later {
            let path_of = |operand: &Operand| paths.get(&operand.var()?).cloned();
            match (&step.op, step.result) {
                (Op::Index(Root::Operand(root), keys), Some(result)) => {
                    paths.extend(path_of(root).map(|path| (result, [path, self.known(keys)].concat())));
                }
                (Op::Call(Callee::Member, operands), None) if self.is_bound(&operands[0]) => {
                    found.extend(path_of(&operands[1]).map(|path| ([path, vec![EVERY]].concat(), operands[0].clone())));
                }
                (Op::Unify(..) | Op::Call(Callee::Compare(BoolOp::Eq), _), None) => {
                    let operands = step.op.operands();
                    let mut sides = [(0, 1), (1, 0)].into_iter();
                    let sides = sides.find_map(|(one, other)| Some((path_of(operands[one])?, operands[other])));
                    match sides {
                        Some((path, other)) if self.is_bound(other) => found.push((path, other.clone())),
                        Some((path, other)) => paths.extend(other.var().map(|var| (var, path))),
                        None => {}
                    }
                }
                _ => {}
            }
        }
        // A field that was unified with a known value is bound already.
        found.extend(paths.into_iter().map(|(var, path)| (path, Operand::Var(var))).filter(|it| self.is_bound(&it.1)));
        let is_metadata = |path: &[Operand]| path.contains(&Operand::Constant("metadata".into()));
        found.into_iter().min_by_key(|(path, wanted)| (is_metadata(path), wanted.var().is_none()))
    }
}

fn describe(path: &[Operand]) -> Vec<Key> {
    let key = |operand: &Operand| match operand {
        Operand::Constant(Value::String(name)) => Key::Constant(name.clone()),
        Operand::Constant(_) => Key::Every,
        Operand::Var(_) => Key::Computed,
    };
    path.iter().map(key).collect()
}
