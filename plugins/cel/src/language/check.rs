//! The type checker. It accepts what the API server's does, so that a policy which passes here can be applied there.
//!
//! It also resolves names: afterwards every call is global, with a method's receiver as its first argument.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem, slice,
};

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, LiteralValue, operators},
};

use super::{
    Declarations, ast,
    error::Problem,
    operators::TYPE_NAMED,
    program::VARIABLES,
    types::{Inference, OPTIONAL, Type, Types, joined},
};

type Checked = Result<Type, Problem>;

pub(super) struct Checker<'a> {
    declarations: &'a Declarations,
    /// The fields of `variables`.
    composed: &'a [(String, Type)],
    locals: Vec<(String, Type)>,
    inference: Inference,
    types: BTreeMap<u64, Type>,
    /// The elements, keys or values of each literal, which must all turn out to have one type.
    aggregates: Vec<Vec<(u64, Type)>>,
    /// The arguments of `format` may be of mixed types.
    within_format: bool,
    uses: BTreeSet<&'static str>,
}

pub(super) struct Conclusions {
    pub(super) result: Type,
    pub(super) types: Types,
    /// The variables that the expression names.
    pub(super) uses: BTreeSet<&'static str>,
}

impl<'a> Checker<'a> {
    pub(super) fn run(
        declarations: &'a Declarations,
        composed: &'a [(String, Type)],
        expression: &mut IdedExpr,
    ) -> Result<Conclusions, Problem> {
        let mut checker = Self {
            declarations,
            composed,
            locals: Vec::new(),
            inference: Inference::default(),
            types: BTreeMap::new(),
            aggregates: Vec::new(),
            within_format: false,
            uses: BTreeSet::new(),
        };
        let result = checker.check(expression)?;
        let Self { inference, types, aggregates, uses, .. } = checker;
        for members in aggregates {
            let expected = inference.conclude(&members[0].1);
            let mut members = members.iter().map(|(id, of_type)| (*id, inference.conclude(of_type)));
            if let Some((id, found)) = members.find(|(_, found)| *found != expected) {
                return Err(mismatch(id, &expected, &found));
            }
        }
        let types = Types(types.into_iter().map(|(id, of_type)| (id, inference.conclude(&of_type))).collect());
        Ok(Conclusions { result: inference.conclude(&result), types, uses })
    }

    fn check(&mut self, expression: &mut IdedExpr) -> Checked {
        let id = expression.id;
        if let Some((name, named)) = self.type_named_by(expression) {
            expression.expr = ast::call(TYPE_NAMED, [ast::text(&name)]).expr;
            return Ok(Type::of("type", [named]));
        }
        let found = match &mut expression.expr {
            Expr::Literal(literal) => literal_type(literal),
            Expr::Ident(name) => {
                // The API server lets a loop's variable hide even a name that is written with a leading dot.
                *name = name.trim_start_matches('.').to_owned();
                self.ident(id, name)?
            }
            Expr::Select(select) => {
                let found = self.select(id, &mut select.operand, &mut select.field, false)?;
                if select.test { Type::named("bool") } else { found }
            }
            Expr::Call(call) => self.call(id, call)?,
            Expr::List(list) => {
                let mut members = Vec::new();
                for (index, element) in list.elements.iter_mut().enumerate() {
                    members.push((element.id, self.member(element, list.optional_indices.contains(&index))?));
                }
                Type::of("list", [self.join(members)])
            }
            Expr::Map(map) => self.map(id, &mut map.entries)?,
            Expr::Struct(object) => self.object(id, &mut object.type_name, &mut object.entries)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::Unspecified => return Err(Problem::invalid(id, "an expression is missing")),
        };
        if id != 0 {
            self.types.insert(id, found.clone());
        }
        Ok(found)
    }

    fn local(&self, name: &str) -> Option<&Type> {
        self.locals.iter().rev().find(|(local, _)| local == name).map(|(_, of_type)| of_type)
    }

    fn type_named_by(&self, expression: &IdedExpr) -> Option<(String, Type)> {
        let name = ast::qualified_name(expression)?;
        if self.local(name.split('.').next()?).is_some() {
            return None;
        }
        let is_object = self.declarations.objects.contains_key(&*name) || self.declarations.is_open_object(&name);
        let named = if is_object { Type::named(&name) } else { self.declarations.type_names.get(&name)?.clone() };
        Some((name, named))
    }

    fn ident(&mut self, id: u64, name: &str) -> Checked {
        if let Some(local) = self.local(name) {
            return Ok(local.clone());
        }
        if let Some((name, of_type)) = self.declarations.variables.get_key_value(name) {
            self.uses.insert(name);
            return Ok(of_type.clone());
        }
        if name == VARIABLES {
            return Err(Problem::unsupported(id, "`variables` with no field after it"));
        }
        Err(self.undeclared(id, name))
    }

    fn undeclared(&self, id: u64, name: &str) -> Problem {
        if self.declarations.unsupported.contains(&name) || name.starts_with("google.protobuf.") {
            return Problem::unsupported(id, format_args!("`{name}`"));
        }
        Problem::invalid(id, format!("undeclared reference to '{name}'"))
    }

    fn select(&mut self, id: u64, operand: &mut IdedExpr, field: &mut String, is_optional: bool) -> Checked {
        let undefined = || Problem::invalid(id, format!("undefined field '{field}'"));
        let wrap = |found, is_optional| if is_optional { Type::of(OPTIONAL, [found]) } else { found };
        if matches!(&operand.expr, Expr::Ident(name) if name == VARIABLES) && self.local(VARIABLES).is_none() {
            // Looked up by its place, a variable can only depend on earlier ones, even if two share a name.
            let index = self.composed.iter().rposition(|(name, _)| name == field).ok_or_else(undefined)?;
            *field = index.to_string();
            self.uses.insert(VARIABLES);
            return Ok(wrap(self.composed[index].1.clone(), is_optional));
        }
        let operand = self.check(operand)?;
        let (target, is_optional) = match self.inference.resolve(&operand) {
            Type::Named(name, mut inner) if &*name == OPTIONAL => (inner.remove(0), true),
            target => (target, is_optional),
        };
        let found = match target.parts() {
            ("map", [_, value]) => value.clone(),
            ("", _) => self.make_dynamic(&target),
            (name, _) if self.declarations.is_open_object(name) => Type::Dyn,
            (name, _) => match self.declarations.objects.get(name) {
                Some(fields) => fields.get(field.as_str()).cloned().ok_or_else(undefined)?,
                None => return Err(Problem::invalid(id, format!("type '{target}' does not support field selection"))),
            },
        };
        Ok(wrap(found, is_optional))
    }

    fn make_dynamic(&mut self, unknown: &Type) -> Type {
        self.inference.assign(&[Type::Dyn], slice::from_ref(unknown));
        Type::Dyn
    }

    fn call(&mut self, id: u64, call: &mut CallExpr) -> Checked {
        if let (operators::OPT_SELECT, [operand, field]) = (call.func_name.as_str(), &mut call.args[..]) {
            let mut name = ast::literal_text(field).unwrap_or_default().to_owned();
            let found = self.select(id, operand, &mut name, true)?;
            *field = ast::text(&name);
            return Ok(found);
        }
        let is_method = self.resolve_function(call);
        let within_format = self.within_format;
        self.within_format |= call.func_name == "format";
        let arguments = call.args.iter_mut().map(|argument| self.check(argument)).collect::<Result<Vec<_>, _>>()?;
        self.within_format = within_format;

        let name = &call.func_name;
        let overloads = self.declarations.functions.get(name).ok_or_else(|| self.undeclared(id, name))?;
        let mut result = None;
        for overload in overloads.iter().filter(|overload| overload.is_method == is_method) {
            if let Some(found) = self.inference.call(&arguments, &overload.parameters, &overload.result) {
                result = Some(if result.as_ref().is_none_or(|earlier| *earlier == found) { found } else { Type::Dyn });
            }
        }
        result.ok_or_else(|| {
            let mut arguments: Vec<_> = arguments.iter().map(|argument| self.inference.conclude(argument)).collect();
            let receiver = if is_method { format!("{}.", arguments.remove(0)) } else { String::new() };
            let applied = format!("{receiver}({})", joined(&arguments));
            Problem::invalid(id, format!("found no matching overload for '{name}' applied to '{applied}'"))
        })
    }

    /// Returns whether it is a method's call, and not one such as `sets.contains(…)`.
    fn resolve_function(&self, call: &mut CallExpr) -> bool {
        let Some(target) = call.target.take() else {
            call.func_name = call.func_name.trim_start_matches('.').to_owned();
            return false;
        };
        let qualified = ast::qualified_name(&target).map(|namespace| namespace + "." + &call.func_name);
        let Declarations { functions, unsupported, .. } = self.declarations;
        match qualified.filter(|name| functions.contains_key(name) || unsupported.contains(&name.as_str())) {
            Some(name) => {
                call.func_name = name;
                false
            }
            None => {
                call.args.insert(0, *target);
                true
            }
        }
    }

    /// The type of an element or a value of a literal, in which `?x` takes the content of an optional.
    fn member(&mut self, expression: &mut IdedExpr, is_optional: bool) -> Checked {
        let found = self.check(expression)?;
        match found.parts() {
            _ if !is_optional => Ok(found),
            (OPTIONAL, [content]) => Ok(content.clone()),
            ("", _) => Ok(Type::Dyn),
            _ => Err(mismatch(expression.id, &Type::of(OPTIONAL, [found.clone()]), &found)),
        }
    }

    fn join(&mut self, members: Vec<(u64, Type)>) -> Type {
        let joined = members.iter().map(|(_, of_type)| of_type.clone()).reduce(|so_far, next| {
            let fits = self.inference.assign(slice::from_ref(&so_far), slice::from_ref(&next));
            if fits { so_far.most_general(next) } else { Type::Dyn }
        });
        if members.len() > 1 && !self.within_format {
            self.aggregates.push(members);
        }
        joined.unwrap_or_else(|| self.inference.fresh())
    }

    fn map(&mut self, id: u64, entries: &mut [IdedEntryExpr]) -> Checked {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut written = BTreeSet::new();
        for entry in entries {
            if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                // In the API server an absent value removes the earlier entry, and in the `cel` crate it doesn't.
                if ast::literal_text(&entry.key).is_some_and(|key| !written.insert(key.to_owned())) && entry.optional {
                    return Err(Problem::unsupported(entry.key.id, "an optional entry that repeats a key"));
                }
                keys.push((entry.key.id, self.check(&mut entry.key)?));
                values.push((entry.value.id, self.member(&mut entry.value, entry.optional)?));
            }
        }
        let key = self.join(keys);
        if !matches!(key.name(), "" | "string" | "int" | "uint" | "bool") {
            return Err(Problem::unsupported(id, format_args!("a map with keys of the type {key}")));
        }
        Ok(Type::of("map", [key, self.join(values)]))
    }

    fn object(&mut self, id: u64, name: &mut String, entries: &mut [IdedEntryExpr]) -> Checked {
        *name = name.trim_start_matches('.').to_owned();
        let fields = self.declarations.objects.get(name.as_str());
        if fields.is_none() && !self.declarations.is_open_object(name) {
            return Err(self.undeclared(id, name));
        }
        for entry in entries {
            let EntryExpr::StructField(field) = &mut entry.expr else { continue };
            let found = self.member(&mut field.value, field.optional)?;
            let expected = fields.map_or(Some(&Type::Dyn), |fields| fields.get(field.field.as_str()));
            let undefined = || Problem::invalid(entry.id, format!("undefined field '{}'", field.field));
            self.expect(field.value.id, expected.ok_or_else(undefined)?, &found)?;
        }
        Ok(Type::named(name))
    }

    fn expect(&mut self, id: u64, expected: &Type, found: &Type) -> Result<(), Problem> {
        if self.inference.assign(slice::from_ref(expected), slice::from_ref(found)) {
            return Ok(());
        }
        Err(mismatch(id, &self.inference.conclude(expected), &self.inference.conclude(found)))
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr) -> Checked {
        let ComprehensionExpr { iter_range, iter_var, iter_var2, accu_var, accu_init, loop_cond, loop_step, result } =
            comprehension;
        let range = self.check(iter_range)?;
        let accumulated = self.check(accu_init)?;
        let range = self.inference.resolve(&range);
        let (mut first, mut second) = match range.parts() {
            ("list", [element]) => (Type::named("int"), element.clone()),
            ("map", [key, value]) => (key.clone(), value.clone()),
            ("", _) => (self.make_dynamic(&range), Type::Dyn),
            _ => {
                let message = format!("expression of type '{range}' cannot be range of a comprehension");
                return Err(Problem::invalid(iter_range.id, message + " (must be list, map, or dynamic)"));
            }
        };
        if iter_var2.is_none() && range.name() == "list" {
            mem::swap(&mut first, &mut second);
        }

        let outer = self.locals.len();
        self.locals.push((accu_var.clone(), accumulated.clone()));
        self.locals.push((iter_var.clone(), first));
        self.locals.extend(iter_var2.clone().map(|name| (name, second)));
        self.check(loop_cond)?;
        let step = self.check(loop_step)?;
        self.expect(loop_step.id, &accumulated, &step)?;
        self.locals.truncate(outer + 1);
        let found = self.check(result)?;
        self.locals.truncate(outer);
        Ok(self.inference.resolve(&found))
    }
}

fn literal_type(literal: &LiteralValue) -> Type {
    Type::parse(match literal {
        LiteralValue::Boolean(_) => "bool",
        LiteralValue::Bytes(_) => "bytes",
        LiteralValue::Double(_) => "double",
        LiteralValue::Int(_) => "int",
        LiteralValue::Null => "null",
        LiteralValue::String(_) => "string",
        LiteralValue::UInt(_) => "uint",
    })
}

fn mismatch(id: u64, expected: &Type, found: &Type) -> Problem {
    Problem::invalid(id, format!("expected type '{expected}' but found '{found}'"))
}
