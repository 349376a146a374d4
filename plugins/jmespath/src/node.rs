//! The tree that is evaluated, and its making from the parser's.

use std::sync::Arc;

use jmespath::ast::{Ast, Comparator};
use regex::Regex;
use serde_json::Value;

use crate::{
    Error, Result,
    functions::{self, Function},
    parameters::{Form, Token, marked, marked_index},
};

const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub(crate) enum Node {
    Current,
    Literal(Value),
    /// The value of the token with this number.
    Parameter(usize),
    Keys(Vec<String>),
    ParameterKey(usize),
    /// See [`Form::Operand`].
    Operand(usize),
    Index(Integer),
    Slice {
        start: Option<Integer>,
        stop: Option<Integer>,
        step: Integer,
    },
    /// Each step works on the result of the one before.
    Path(Vec<Node>),
    Pipe(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    And(Box<[Node; 2]>),
    Not(Box<Node>),
    Compare(Comparator, Box<[Node; 2]>),
    Flatten(Box<Node>),
    Values(Box<Node>),
    Project {
        list: Box<Node>,
        filter: Option<Box<Node>>,
        each: Box<Node>,
    },
    List(Vec<Node>),
    Object(Vec<(Node, Node)>),
    Call(Call),
    Reference(Box<Node>),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub name: String,
    pub function: Function,
    pub arguments: Vec<Node>,
    /// While this is held, the function finds its constant pattern already compiled.
    _pattern: Option<Arc<Regex>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Integer {
    Fixed(i32),
    Parameter { token: usize, sign: i32 },
}

impl Node {
    /// Adds the keys that it reads from its input. `@` stands for the whole input.
    pub(crate) fn add_roots(&self, roots: &mut Vec<String>) {
        match self {
            Self::Current => roots.push("@".into()),
            Self::Keys(keys) => roots.extend(keys.first().cloned()),
            Self::Path(steps) => steps.iter().take(1).for_each(|first| first.add_roots(roots)),
            Self::Pipe(sides) => sides[0].add_roots(roots),
            Self::Or(sides) | Self::And(sides) | Self::Compare(_, sides) => {
                sides.iter().for_each(|side| side.add_roots(roots));
            }
            Self::Not(node) | Self::Flatten(node) | Self::Values(node) | Self::Project { list: node, .. } => {
                node.add_roots(roots);
            }
            Self::List(nodes) | Self::Call(Call { arguments: nodes, .. }) => {
                nodes.iter().for_each(|node| node.add_roots(roots));
            }
            Self::Object(pairs) => pairs.iter().for_each(|(_, value)| value.add_roots(roots)),
            Self::Literal(_)
            | Self::Parameter(_)
            | Self::ParameterKey(_)
            | Self::Operand(_)
            | Self::Index(_)
            | Self::Slice { .. }
            | Self::Reference(_) => {}
        }
    }

    pub(crate) fn starts_with_parameter(&self) -> bool {
        match self {
            Self::ParameterKey(_) | Self::Operand(_) => true,
            Self::Path(steps) => steps.first().is_some_and(|step| matches!(step, Self::ParameterKey(_))),
            _ => false,
        }
    }
}

pub(crate) struct Lowering<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    pub has_wildcard: bool,
    pub depth: usize,
}

impl Lowering<'_> {
    pub(crate) fn lower(&mut self, ast: Ast) -> Result<Node> {
        if self.depth == MAX_DEPTH {
            return Err(Error::invalid(format_args!("an expression is nested at most {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let node = self.node(ast);
        self.depth -= 1;
        node
    }

    fn node(&mut self, ast: Ast) -> Result<Node> {
        Ok(match ast {
            Ast::Identity { .. } => Node::Current,
            Ast::Literal { value, .. } => self.literal(serde_json::to_value(&*value).map_err(Error::invalid)?),
            Ast::Field { name, .. } => self.key(name),
            Ast::Index { idx, .. } => Node::Index(self.integer(idx)),
            Ast::Slice { start, stop, step, .. } => {
                let [start, stop] = [start, stop].map(|bound| bound.map(|bound| self.integer(bound)));
                Node::Slice { start, stop, step: self.integer(step) }
            }
            Ast::Subexpr { offset, lhs, rhs } => self.subexpression(offset, *lhs, *rhs)?,
            Ast::Or { lhs, rhs, .. } => Node::Or(self.pair(*lhs, *rhs)?),
            Ast::And { lhs, rhs, .. } => Node::And(self.pair(*lhs, *rhs)?),
            Ast::Not { node, .. } => Node::Not(self.boxed(*node)?),
            Ast::Comparison { comparator, lhs, rhs, .. } => Node::Compare(comparator, self.pair(*lhs, *rhs)?),
            Ast::Flatten { node, .. } => Node::Flatten(self.boxed(*node)?),
            Ast::ObjectValues { node, .. } => Node::Values(self.boxed(*node)?),
            Ast::Projection { lhs, rhs, .. } => self.projection(*lhs, *rhs)?,
            Ast::Condition { .. } => return Err(Error::invalid("a filter has no list")),
            Ast::MultiList { elements, .. } => Node::List(self.each(elements)?),
            Ast::MultiHash { elements, .. } => {
                let pairs =
                    elements.into_iter().map(|pair| Ok((self.literal(pair.key.into()), self.lower(pair.value)?)));
                Node::Object(pairs.collect::<Result<_>>()?)
            }
            Ast::Function { name, args, .. } => self.call(name, args)?,
            Ast::Expref { ast, .. } => Node::Reference(self.boxed(*ast)?),
        })
    }

    fn boxed(&mut self, ast: Ast) -> Result<Box<Node>> {
        self.lower(ast).map(Box::new)
    }

    fn pair(&mut self, left: Ast, right: Ast) -> Result<Box<[Node; 2]>> {
        Ok(Box::new([self.lower(left)?, self.lower(right)?]))
    }

    fn each(&mut self, asts: Vec<Ast>) -> Result<Vec<Node>> {
        asts.into_iter().map(|ast| self.lower(ast)).collect()
    }

    fn literal(&mut self, value: Value) -> Node {
        self.has_wildcard |= value.to_string().contains(['*', '?']);
        value.as_str().and_then(|text| marked(text, self.tokens)).map_or(Node::Literal(value), Node::Parameter)
    }

    fn key(&self, name: String) -> Node {
        match marked(&name, self.tokens) {
            Some(token) if self.tokens[token].form == Form::Operand => Node::Operand(token),
            Some(token) => Node::ParameterKey(token),
            None => Node::Keys(vec![name]),
        }
    }

    fn integer(&self, index: i32) -> Integer {
        let parameter = |token| Integer::Parameter { token, sign: index.signum() };
        marked_index(index, self.tokens).map_or(Integer::Fixed(index), parameter)
    }

    /// The parser has one node for `.`, `[` and `|`. They differ in what a missing key does.
    fn operator(&self, offset: usize) -> Option<u8> {
        self.text.as_bytes().get(offset).copied()
    }

    fn subexpression(&mut self, offset: usize, left: Ast, right: Ast) -> Result<Node> {
        Ok(match (self.operator(offset), self.lower(left)?, self.lower(right)?) {
            (Some(b'|'), left, right) => Node::Pipe(Box::new([left, right])),
            // A slice is a projection of everything before it.
            (Some(b'['), left, Node::Project { list, filter, each }) => {
                Node::Project { list: Box::new(path(left, *list)), filter, each }
            }
            (_, left, right) => path(left, right),
        })
    }

    fn projection(&mut self, list: Ast, each: Ast) -> Result<Node> {
        let mut each = each;
        if follows_dot(&list) && self.next_step(&mut each).is_some() {
            self.end_projection_early(list, &mut each);
            return self.lower(each);
        }
        let (filter, each) = match each {
            Ast::Condition { predicate, then, .. } => (Some(self.boxed(*predicate)?), *then),
            each => (None, each),
        };
        Ok(Node::Project { list: self.boxed(list)?, filter, each: self.boxed(each)? })
    }

    /// Go's parser projects only one step after `.*`. So it reads `a.*.b[?c]` as `(a.*.b)[?c]`.
    fn end_projection_early(&self, list: Ast, each: &mut Ast) {
        if let Some(earlier) = self.next_step(each) {
            return self.end_projection_early(list, earlier);
        }
        let first = std::mem::replace(each, Ast::Identity { offset: 0 });
        *each = Ast::Projection { offset: 0, lhs: Box::new(list), rhs: Box::new(first) };
    }

    /// If this is a step with a dot or a filter, what it follows.
    fn next_step<'t>(&self, ast: &'t mut Ast) -> Option<&'t mut Ast> {
        let earlier = match ast {
            Ast::Subexpr { offset, lhs, .. } if self.operator(*offset) == Some(b'.') => lhs,
            Ast::Projection { lhs, rhs, .. } => match **rhs {
                Ast::Condition { .. } => lhs,
                _ => match &mut **lhs {
                    Ast::ObjectValues { node, .. } => node,
                    _ => return None,
                },
            },
            _ => return None,
        };
        Some(&mut **earlier).filter(|earlier| !matches!(earlier, Ast::Identity { .. }))
    }

    fn call(&mut self, name: String, arguments: Vec<Ast>) -> Result<Node> {
        let function = functions::find(&name, arguments.len())?;
        let arguments = self.each(arguments)?;
        let pattern = match arguments.first() {
            Some(Node::Literal(Value::String(pattern))) if name.starts_with("regex_") => {
                Some(reeve_re2::compile(pattern)?)
            }
            _ => None,
        };
        Ok(Node::Call(Call { name, function, arguments, _pattern: pattern }))
    }
}

fn follows_dot(list: &Ast) -> bool {
    matches!(list, Ast::ObjectValues { node, .. } if !matches!(**node, Ast::Identity { .. }))
}

/// Joins keys that follow each other, so that `request.object.spec` is one look-up.
fn path(left: Node, right: Node) -> Node {
    let mut steps = Vec::new();
    let steps_of = |node| if let Node::Path(steps) = node { steps } else { vec![node] };
    for step in [left, right].into_iter().flat_map(steps_of) {
        match (steps.last_mut(), step) {
            (Some(Node::Keys(keys)), Node::Keys(more)) => keys.extend(more),
            (_, step) => steps.push(step),
        }
    }
    if steps.len() == 1 { steps.remove(0) } else { Node::Path(steps) }
}
