//! What compiled expressions say outright, for a plugin that must know beforehand what they may read or make.

use std::collections::{BTreeMap, BTreeSet};

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, operators::CONDITIONAL},
};

use super::{
    Program,
    ast::{children, literal_text},
    operators::{INDEX, OPTIONAL_INDEX, SELECT},
    program::VARIABLES,
};

/// The calls and the maps that the expressions of one policy spell out.
#[derive(Clone, Debug, Default)]
pub struct Literals {
    /// Each call of a function with a qualified name, such as `sets.contains`.
    pub calls: Vec<(String, Vec<Known>)>,
    /// The entries of each map that have a literal key.
    pub maps: Vec<BTreeMap<String, Known>>,
    variables: Vec<Known>,
}

/// What is known of a value without evaluating it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Known {
    /// It is this literal string.
    pub text: Option<String>,
    /// It may be any of these, or a part of one, or a list of such.
    pub origins: BTreeSet<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// An index into [`Literals::calls`].
    Call(usize),
    /// An index into [`Literals::maps`].
    Map(usize),
    /// A variable of the environment.
    Global(String),
}

impl Literals {
    /// Add the policy's variables first, in their order.
    pub fn add_variable(&mut self, program: &Program) {
        let known = self.add(program);
        self.variables.push(known);
    }

    /// Returns what is known of its result.
    pub fn add(&mut self, program: &Program) -> Known {
        self.find(&mut program.tree.clone(), &mut Vec::new())
    }

    fn find(&mut self, expression: &mut IdedExpr, locals: &mut Vec<(String, Known)>) -> Known {
        if let Some(text) = literal_text(expression) {
            return Known { text: Some(text.into()), ..Known::default() };
        }
        match &mut expression.expr {
            Expr::Ident(name) => match locals.iter().rfind(|(local, _)| local == name) {
                Some((_, known)) => known.clone(),
                None => Known::from(Origin::Global(name.clone())),
            },
            Expr::Call(call) => {
                let arguments = call.args.iter_mut().map(|argument| self.find(argument, locals)).collect();
                self.call(&call.func_name, arguments)
            }
            Expr::Map(map) => {
                let mut entries = BTreeMap::new();
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                    let key = self.find(&mut entry.key, locals).text;
                    let value = self.find(&mut entry.value, locals);
                    entries.extend(key.map(|key| (key, value)));
                }
                self.maps.push(entries);
                Known::from(Origin::Map(self.maps.len() - 1))
            }
            Expr::Comprehension(it) => {
                let outer = locals.len();
                let element = Known::any_of([self.find(&mut it.iter_range, locals)]);
                let initial = self.find(&mut it.accu_init, locals);
                locals.push((it.accu_var.clone(), initial.clone()));
                locals.extend(it.iter_var2.iter().chain([&it.iter_var]).map(|name| (name.clone(), element.clone())));
                let step = self.find(&mut it.loop_step, locals);
                locals.truncate(outer);
                let last = if step == initial { initial } else { Known::any_of([initial, step]) };
                locals.push((it.accu_var.clone(), last));
                let result = self.find(&mut it.result, locals);
                locals.truncate(outer);
                result
            }
            _ => Known::any_of(children(expression).into_iter().map(|child| self.find(child, locals))),
        }
    }

    fn call(&mut self, function: &str, arguments: Vec<Known>) -> Known {
        match (function, &arguments[..]) {
            (SELECT | OPTIONAL_INDEX, [within, path, ..])
                if *within == Known::from(Origin::Global(VARIABLES.into())) =>
            {
                // The checker has replaced the variable's name by its place.
                let place = path.text.as_deref().and_then(|path| path.split('.').next()?.parse::<usize>().ok());
                place.and_then(|place| self.variables.get(place)).cloned().unwrap_or_default()
            }
            (SELECT | INDEX | OPTIONAL_INDEX, _) => Known::any_of(arguments.into_iter().take(1)),
            (CONDITIONAL, _) => Known::any_of(arguments.into_iter().skip(1)),
            _ => match function.strip_prefix('@') {
                Some(name) if name.contains('.') && !name.starts_with("optional.") => {
                    self.calls.push((name.into(), arguments));
                    Known::from(Origin::Call(self.calls.len() - 1))
                }
                _ => Known::any_of(arguments),
            },
        }
    }
}

impl Known {
    fn any_of(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { text: None, origins: parts.into_iter().flat_map(|part| part.origins).collect() }
    }
}

impl From<Origin> for Known {
    fn from(origin: Origin) -> Self {
        Self { text: None, origins: [origin].into() }
    }
}
