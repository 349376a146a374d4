//! The document `data` as the modules define it: which rules lie at each path.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use regorus::{
    Value,
    unstable::{self as ast, Expr, Query, Rule, RuleHead, Span},
};

use crate::{error::CompileError, parse::CHAINED};

pub(super) type NodeId = usize;
pub(super) const ROOT: NodeId = 0;

#[derive(Default)]
pub(super) struct Node<'a> {
    pub children: BTreeMap<Arc<str>, NodeId>,
    /// For a package, the names that its rules start with.
    pub globals: BTreeSet<Arc<str>>,
    pub rules: Vec<Definition<'a>>,
    pub default: Option<Definition<'a>>,
}

/// One rule with one body, and its `else` branches.
#[derive(Clone)]
pub(super) struct Definition<'a> {
    pub module: usize,
    pub span: &'a Span,
    pub parameters: Vec<&'a Expr>,
    /// The keys of its head, from the first that is not a constant string.
    pub keys: Vec<Part<'a>>,
    /// Whether the value is a member of the set at its path.
    pub is_member: bool,
    pub branches: Vec<Branch<'a>>,
}

#[derive(Clone)]
pub(super) struct Branch<'a> {
    pub query: Option<&'a Query>,
    /// `true` if there is none.
    pub value: Option<Part<'a>>,
}

/// A key of a reference.
#[derive(Clone)]
pub(super) enum Part<'a> {
    Name(Arc<str>),
    Computed(&'a Expr),
}

/// What a module's names mean.
pub(super) struct Namespace {
    pub package: NodeId,
    /// The path of each import, from `input` or `data`.
    pub imports: BTreeMap<Arc<str>, Vec<Arc<str>>>,
}

pub(super) struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    pub namespaces: Vec<Namespace>,
}

impl Node<'_> {
    pub(super) fn is_rule(&self) -> bool {
        !self.rules.is_empty() || self.default.is_some()
    }

    pub(super) fn is_set(&self) -> bool {
        self.rules.first().is_some_and(|rule| rule.keys.is_empty() && rule.is_member)
    }

    pub(super) fn arity(&self) -> usize {
        self.rules.first().or(self.default.as_ref()).map_or(0, |rule| rule.parameters.len())
    }
}

impl<'a> Tree<'a> {
    pub(super) fn new(modules: &'a [ast::Module]) -> Result<Self, CompileError> {
        let mut tree = Self { nodes: vec![Node::default()], namespaces: Vec::new() };
        for (index, module) in modules.iter().enumerate() {
            let package = tree.insert(ROOT, names(&module.package.refr));
            tree.namespaces.push(Namespace { package, imports: imports(module)? });
            let mut last_head = None;
            for rule in &module.policy {
                match &**rule {
                    Rule::Default { span, refr, args, value, .. } => {
                        let head = Head { path: refr, parameters: args, value: Some(value), is_set: false };
                        let (node, definition) = tree.define(index, span, &head, &[]);
                        if !definition.keys.is_empty() {
                            return Err(CompileError::unsupported(span, "a default for a key that is not a string"));
                        }
                        if tree.nodes[node].default.replace(definition).is_some() {
                            return Err(CompileError::invalid(span, "multiple default rules found"));
                        }
                    }
                    Rule::Spec { span, head, bodies } => {
                        let head = Head::of(head);
                        let head = last_head.filter(|_| head.path.span().text() == CHAINED).unwrap_or(head);
                        last_head = Some(head);
                        let (node, definition) = tree.define(index, span, &head, bodies);
                        let shape = |rule: &Definition| {
                            (rule.parameters.len(), rule.keys.is_empty(), rule.keys.is_empty() && rule.is_member)
                        };
                        let rules = &mut tree.nodes[node].rules;
                        if rules.first().is_some_and(|first| shape(first) != shape(&definition)) {
                            let name = head.path.span().text();
                            return Err(CompileError::invalid(span, format_args!("conflicting rules {name} found")));
                        }
                        rules.push(definition);
                    }
                }
            }
        }
        Ok(tree)
    }

    fn insert(&mut self, from: NodeId, path: impl IntoIterator<Item = Arc<str>>) -> NodeId {
        path.into_iter().fold(from, |parent, name| {
            let unused = self.nodes.len();
            let child = *self.nodes[parent].children.entry(name).or_insert(unused);
            if child == unused {
                self.nodes.push(Node::default());
            }
            child
        })
    }

    fn define(
        &mut self,
        module: usize,
        span: &'a Span,
        head: &Head<'a>,
        bodies: &'a [ast::RuleBody],
    ) -> (NodeId, Definition<'a>) {
        let mut path = names(head.path);
        let mut keys = split(head.path).1.split_off(path.len().saturating_sub(1));
        let mut value = head.value.map(Part::Computed);
        // In version 0, `p.q { … }` puts "q" in the set `p`.
        if head.is_set && value.is_none() {
            value = keys.pop().or_else(|| path.pop().map(Part::Name));
        }
        let package = self.namespaces[module].package;
        self.nodes[package].globals.extend(path.first().cloned());
        let first = Branch { query: bodies.first().map(|body| &*body.query), value };
        let others = bodies.iter().skip(1).map(|body| Branch {
            query: Some(&body.query),
            value: body.assign.as_ref().map(|assign| Part::Computed(&assign.value)),
        });
        let definition = Definition {
            module,
            span,
            parameters: head.parameters.iter().map(|parameter| &**parameter).collect(),
            keys,
            is_member: head.is_set,
            branches: [first].into_iter().chain(others).collect(),
        };
        (self.insert(package, path), definition)
    }

    /// Follows constant keys until it comes to a rule. It returns the node and how many keys led there, or none if
    /// nothing is defined at the path.
    pub(super) fn descend(&self, from: NodeId, keys: &[Part]) -> Option<(NodeId, usize)> {
        let mut node = from;
        for (used, key) in keys.iter().enumerate() {
            match key {
                Part::Name(name) if !self.nodes[node].is_rule() => node = *self.nodes[node].children.get(name)?,
                _ => return Some((node, used)),
            }
        }
        Some((node, keys.len()))
    }
}

#[derive(Clone, Copy)]
struct Head<'a> {
    path: &'a Expr,
    parameters: &'a [ast::Ref<Expr>],
    value: Option<&'a Expr>,
    is_set: bool,
}

impl<'a> Head<'a> {
    fn of(head: &'a RuleHead) -> Self {
        let assigned = |assign: &'a Option<ast::RuleAssign>| assign.as_ref().map(|assign| &*assign.value);
        match head {
            RuleHead::Compr { refr, assign, .. } => {
                Self { path: refr, parameters: &[], value: assigned(assign), is_set: false }
            }
            RuleHead::Func { refr, args, assign, .. } => {
                Self { path: refr, parameters: args, value: assigned(assign), is_set: false }
            }
            RuleHead::Set { refr, key, .. } => {
                Self { path: refr, parameters: &[], value: key.as_deref(), is_set: true }
            }
        }
    }
}

fn imports(module: &ast::Module) -> Result<BTreeMap<Arc<str>, Vec<Arc<str>>>, CompileError> {
    let mut imports = BTreeMap::new();
    for import in &module.imports {
        let path = names(&import.refr);
        match path.iter().map(|name| &**name).collect::<Vec<_>>()[..] {
            ["rego", "v1"] | ["future", "keywords"] | ["future", "keywords", "contains" | "every" | "if" | "in"] => {}
            ["input" | "data", ..] => {
                let alias = import.r#as.as_ref().map(|alias| alias.text().into());
                imports.extend(alias.or_else(|| path.last().cloned()).map(|alias| (alias, path.clone())));
            }
            _ => return Err(CompileError::unsupported(&import.span, format_args!("import {}", path.join(".")))),
        }
    }
    Ok(imports)
}

/// Splits a reference into what it starts from and its keys.
pub(super) fn split(reference: &Expr) -> (&Expr, Vec<Part<'_>>) {
    let (inner, key) = match reference {
        Expr::RefDot { refr, field, .. } => (refr, Part::Name(field.0.text().into())),
        Expr::RefBrack { refr, index, .. } => match &**index {
            Expr::String { value: Value::String(name), .. } | Expr::RawString { value: Value::String(name), .. } => {
                (refr, Part::Name(name.clone()))
            }
            index => (refr, Part::Computed(index)),
        },
        root => return (root, Vec::new()),
    };
    let (root, mut keys) = split(inner);
    keys.push(key);
    (root, keys)
}

/// The name that a reference starts with, and the constant keys that follow it.
pub(super) fn names(reference: &Expr) -> Vec<Arc<str>> {
    let (root, keys) = split(reference);
    let keys = keys.into_iter().map_while(|key| if let Part::Name(name) = key { Some(name) } else { None });
    [root.span().text().into()].into_iter().chain(keys).collect()
}
