//! What a compiled expression says outright, for a plugin that must know beforehand what it may read or make.

use std::collections::BTreeMap;

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr},
};

use super::{
    Program,
    ast::{children, literal_text},
};

/// The calls and the maps that an expression spells out. Of their parts, only a literal string has a text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Literals {
    /// Each call of a library's function, with its arguments. A method's receiver is the first.
    pub calls: Vec<(String, Vec<Option<String>>)>,
    pub maps: Vec<BTreeMap<String, Option<String>>>,
}

impl Program {
    /// Adds those of the expression itself, and not of the variables that it names.
    pub fn find_literals(&self, found: &mut Literals) {
        find(&mut self.tree.clone(), found);
    }
}

fn find(expression: &mut IdedExpr, found: &mut Literals) {
    let text = |part: &IdedExpr| literal_text(part).map(String::from);
    match &expression.expr {
        Expr::Call(call) => {
            let name = call.func_name.strip_prefix('@');
            found.calls.extend(name.map(|name| (name.to_owned(), call.args.iter().map(text).collect())));
        }
        Expr::Map(map) => {
            let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => Some((text(&entry.key)?, text(&entry.value))),
                EntryExpr::StructField(_) => None,
            });
            found.maps.push(entries.collect());
        }
        _ => {}
    }
    children(expression).into_iter().for_each(|child| find(child, found));
}
