//! Static types, and when one may stand for another.

use std::{collections::BTreeMap, fmt, sync::Arc};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Dyn,
    /// A type that is yet to be inferred.
    Parameter(usize),
    Named(Arc<str>, Vec<Type>),
}

pub(crate) const OPTIONAL: &str = "optional_type";
const NULL: &str = "null_type";
/// Null may stand for any other type, such as an object, an optional or a timestamp.
const NOT_NULLABLE: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "string", "type", "uint"];

impl Type {
    pub(crate) fn named(name: &str) -> Self {
        Self::of(name, [])
    }

    pub(crate) fn of<const N: usize>(name: &str, parameters: [Self; N]) -> Self {
        Self::Named(name.into(), parameters.into())
    }

    /// Reads a type such as `map<string, list<A>>`. A single capital is a type parameter.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.trim();
        let (name, parameters) = text.strip_suffix('>').and_then(|open| open.split_once('<')).unwrap_or((text, ""));
        let name = match (name, name.as_bytes()) {
            ("dyn", _) => return Self::Dyn,
            (_, [letter @ b'A'..=b'Z']) => return Self::Parameter(usize::from(letter - b'A')),
            ("duration", _) => "google.protobuf.Duration",
            ("timestamp", _) => "google.protobuf.Timestamp",
            ("optional", _) => OPTIONAL,
            ("null", _) => NULL,
            _ => name,
        };
        Self::Named(name.into(), Self::parse_list(parameters))
    }

    pub(crate) fn parse_list(text: &str) -> Vec<Self> {
        let mut depth = 0;
        let is_outer_comma = |character| {
            depth += i32::from(character == '<') - i32::from(character == '>');
            character == ',' && depth == 0
        };
        text.split(is_outer_comma).filter(|part| !part.is_empty()).map(Self::parse).collect()
    }

    /// Its name and parameters. The name is empty if the type is not known.
    pub(crate) fn parts(&self) -> (&str, &[Self]) {
        match self {
            Self::Named(name, parameters) => (name, parameters),
            Self::Dyn | Self::Parameter(_) => ("", &[]),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.parts().0
    }

    fn map_parameters(&self, replace: &impl Fn(usize) -> Self) -> Self {
        match self {
            Self::Dyn => Self::Dyn,
            Self::Parameter(index) => replace(*index),
            Self::Named(name, inner) => {
                Self::Named(name.clone(), inner.iter().map(|inner| inner.map_parameters(replace)).collect())
            }
        }
    }

    /// Of two types that may stand for each other, the one that says less.
    pub(crate) fn most_general(self, other: Self) -> Self {
        if self.says_no_more_than(&other) { self } else { other }
    }

    fn says_no_more_than(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dyn | Self::Parameter(_), _) => true,
            (_, Self::Dyn | Self::Parameter(_)) => false,
            (Self::Named(name, inner), Self::Named(other_name, other_inner)) => {
                name == other_name && inner.iter().zip(other_inner).all(|(one, other)| one.says_no_more_than(other))
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", _) => f.write_str("dyn"),
            (NULL, _) => f.write_str("null"),
            (name, []) => f.write_str(name),
            (name, parameters) => write!(f, "{name}({})", joined(parameters)),
        }
    }
}

pub(crate) fn joined(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

/// The type of each node of an expression that is in its source, by the node's ID.
pub(crate) struct Types(pub(super) BTreeMap<u64, Type>);

impl Types {
    /// It is empty if the type is dynamic.
    pub(crate) fn name_of(&self, node: u64) -> Option<&str> {
        self.0.get(&node).map(Type::name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(Type::name)
    }
}

/// What has been inferred of the type parameters of one expression.
#[derive(Default)]
pub(crate) struct Inference {
    inferred: Vec<Option<Type>>,
    /// What the current attempt has overwritten, to undo it if it fails.
    overwritten: Vec<(usize, Option<Type>)>,
}

impl Inference {
    /// No signature has more type parameters than this.
    const PARAMETERS: usize = 3;

    pub(crate) fn fresh(&mut self) -> Type {
        self.inferred.push(None);
        Type::Parameter(self.inferred.len() - 1)
    }

    /// The type of a call, if its arguments fit this signature.
    pub(crate) fn call(&mut self, arguments: &[Type], parameters: &[Type], result: &Type) -> Option<Type> {
        let first = self.inferred.len();
        self.inferred.resize(first + Self::PARAMETERS, None);
        let instantiate = |declared: &Type| declared.map_parameters(&|index| Type::Parameter(first + index));
        if self.assign(arguments, &parameters.iter().map(instantiate).collect::<Vec<_>>()) {
            return Some(self.resolve(&instantiate(result)));
        }
        self.inferred.truncate(first);
        None
    }

    /// Whether each type of one list may stand for that of the other. If not, nothing is inferred.
    pub(crate) fn assign(&mut self, ones: &[Type], others: &[Type]) -> bool {
        self.overwritten.clear();
        let fits = self.unify_all(ones, others);
        if !fits {
            for (index, before) in self.overwritten.drain(..).rev() {
                self.inferred[index] = before;
            }
        }
        fits
    }

    pub(crate) fn resolve(&self, of: &Type) -> Type {
        of.map_parameters(&|index| self.inferred[index].as_ref().map_or(Type::Parameter(index), |it| self.resolve(it)))
    }

    /// Once the whole expression is checked, what is still unknown is dynamic.
    pub(crate) fn conclude(&self, of: &Type) -> Type {
        self.resolve(of).map_parameters(&|_| Type::Dyn)
    }

    fn unify_all(&mut self, ones: &[Type], others: &[Type]) -> bool {
        ones.len() == others.len() && ones.iter().zip(others).all(|(one, other)| self.unify(one, other))
    }

    fn unify(&mut self, one: &Type, other: &Type) -> bool {
        if let Type::Parameter(index) = *other {
            if self.infer(index, one) {
                return true;
            }
            if self.inferred[index].is_some() {
                return false;
            }
        }
        match (one, other) {
            (Type::Parameter(index), _) => self.infer(*index, other),
            (Type::Dyn, _) | (_, Type::Dyn) => true,
            (_, Type::Parameter(_)) => false,
            (Type::Named(name, inner), Type::Named(other_name, other_inner)) => match (&**name, &**other_name) {
                (NULL, name) | (name, NULL) => !NOT_NULLABLE.contains(&name),
                ("type", "type") => true,
                _ => name == other_name && self.unify_all(inner, other_inner),
            },
        }
    }

    fn infer(&mut self, index: usize, candidate: &Type) -> bool {
        let before = self.inferred[index].clone();
        if *candidate == Type::Parameter(index) || before.as_ref() == Some(candidate) {
            return true;
        }
        let general = match before {
            Some(before) if !self.unify(candidate, &before) => return false,
            Some(before) => candidate.clone().most_general(before),
            None => candidate.clone(),
        };
        if self.occurs(index, &general) {
            return self.inferred[index].is_some();
        }
        self.overwritten.push((index, self.inferred[index].replace(general)));
        true
    }

    fn occurs(&self, index: usize, within: &Type) -> bool {
        match within {
            Type::Dyn => false,
            Type::Parameter(other) => {
                *other == index || self.inferred[*other].as_ref().is_some_and(|it| self.occurs(index, it))
            }
            Type::Named(_, inner) => inner.iter().any(|inner| self.occurs(index, inner)),
        }
    }
}
