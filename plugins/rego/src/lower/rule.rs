//! Lowers the rules at one path into one function.

use regorus::{Value, unstable::Span};

use super::{
    Lowering, Result, Shared, conflict,
    tree::{Branch, Definition, NodeId},
};
use crate::{
    builtins::internal,
    error::CompileError,
    ir::{Body, Callee, Collection, Function, FunctionId, MAX_ARGUMENTS, MAX_CALL_DEPTH, Op, Operand, Root, Step, Var},
};

/// The parameters of the function that is being made.
struct Signature {
    arguments: Vec<Var>,
    input: Option<Var>,
}

impl Signature {
    fn parameters(&self) -> Vec<Var> {
        self.arguments.iter().chain(&self.input).copied().collect()
    }
}

impl<'a> Shared<'a> {
    /// Adds the function that is evaluated.
    pub(super) fn entry_point(&mut self, id: NodeId, span: &Span) -> Result<()> {
        let body = Lowering::new(self, 0, None).body(|this| {
            let call = this.rule_call(id, Vec::new(), span)?;
            Ok(Some(this.compute(span, call)))
        })?;
        self.add(span, &Signature { arguments: Vec::new(), input: None }, vec![body]).map(drop)
    }

    /// The function that gives the value at a node. `span` is where it is needed.
    fn function(&mut self, id: NodeId, takes_input: bool, span: &Span) -> Result<FunctionId> {
        if let Some(&function) = self.lowered.get(&(id, takes_input)) {
            return Ok(function);
        }
        if self.stack.contains(&id) {
            return Err(CompileError::invalid(span, format_args!("rule {} is recursive", span.text())));
        }
        if self.stack.len() == MAX_CALL_DEPTH {
            return Err(too_deep(span));
        }
        self.stack.push(id);
        let node = &self.tree.nodes[id];
        let span = node.rules.first().map_or(span, |rule| rule.span);
        let arguments = (0..node.arity()).map(|_| self.var(None)).collect();
        let signature = Signature { arguments, input: takes_input.then(|| self.var(None)) };
        let mut alternatives = match node.rules.first() {
            None if node.is_rule() => Vec::new(),
            Some(_) if node.is_set() => vec![self.set(&node.rules, &signature, span)?],
            Some(rule) if rule.keys.is_empty() => self.single_value(&node.rules, &signature, span)?,
            _ => vec![self.object(id, &signature, span)?],
        };
        if let Some(default) = &node.default {
            alternatives.push(self.branch(default, &default.branches[0], &signature)?);
        }
        self.stack.pop();
        let function = self.add(span, &signature, alternatives)?;
        self.lowered.insert((id, takes_input), function);
        Ok(function)
    }

    fn add(&mut self, span: &Span, signature: &Signature, alternatives: Vec<Body>) -> Result<FunctionId> {
        let parameters = signature.parameters();
        if parameters.len() > MAX_ARGUMENTS {
            let what = format_args!("a function with more than {MAX_ARGUMENTS} parameters");
            return Err(CompileError::unsupported(span, what));
        }
        let depth = 1 + self.depth(&alternatives);
        if depth > MAX_CALL_DEPTH {
            return Err(too_deep(span));
        }
        self.depths.push(depth);
        self.program.functions.push(Function { span: span.clone(), parameters, alternatives });
        Ok(self.depths.len() - 1)
    }

    fn depth(&self, bodies: &[Body]) -> usize {
        let depth = |step: &Step| match &step.op {
            Op::Call(Callee::Function(function), _) => self.depths[*function],
            op => self.depth(op.bodies()),
        };
        bodies.iter().flat_map(|body| &body.steps).map(depth).max().unwrap_or(0)
    }

    /// A body whose output is the branch's value. If the rule's head has computed keys, it is an entry of an object.
    fn branch(&mut self, rule: &Definition<'a>, branch: &Branch<'a>, signature: &Signature) -> Result<Body> {
        let mut lowering = Lowering::new(self, rule.module, signature.input);
        lowering.body(|this| {
            for (&pattern, &argument) in rule.parameters.iter().zip(&signature.arguments) {
                this.declare_pattern(pattern, &mut |_| Ok(()))?;
                let operand = this.operand(pattern)?;
                this.require(pattern.span(), Op::Unify(operand, Operand::Var(argument)));
            }
            this.scopes.push(Default::default());
            branch.query.into_iter().try_for_each(|query| this.query(query))?;
            let value = branch.value.as_ref().map_or(Ok(Operand::Constant(true.into())), |value| this.part(value))?;
            if rule.keys.is_empty() {
                return Ok(Some(value));
            }
            let keys = rule.keys.iter().map(|key| this.part(key)).collect::<Result<_>>()?;
            Ok(Some(this.entry(rule.span, keys, value, rule.is_member)))
        })
    }

    fn set(&mut self, rules: &[Definition<'a>], signature: &Signature, span: &Span) -> Result<Body> {
        let bodies = rules.iter().map(|rule| self.branch(rule, &rule.branches[0], signature)).collect::<Result<_>>()?;
        Lowering::new(self, 0, None).body(|this| {
            let members = this.compute(span, Op::Collect(Collection::Bag, bodies));
            Ok(Some(this.call(span, internal::MEMBERS, vec![members])))
        })
    }

    /// The object of what lies below a node, and of its rules with computed keys.
    fn object(&mut self, id: NodeId, signature: &Signature, span: &Span) -> Result<Body> {
        let nodes = &self.tree.nodes;
        let mut bodies = Vec::new();
        for (name, &child) in nodes[id].children.iter().filter(|&(_, &child)| nodes[child].arity() == 0) {
            bodies.push(Lowering::new(self, 0, signature.input).body(|this| {
                let call = this.rule_call(child, Vec::new(), span)?;
                let value = this.compute(span, call);
                Ok(Some(this.entry(span, vec![Operand::Constant(Value::String(name.clone()))], value, false)))
            })?);
        }
        for rule in &nodes[id].rules {
            if rule.branches.len() > 1 {
                return Err(CompileError::invalid(rule.span, "else cannot be used on rules with variables in head"));
            }
            bodies.push(self.branch(rule, &rule.branches[0], signature)?);
        }
        Lowering::new(self, 0, None).body(|this| Ok(Some(this.assemble(span, bodies))))
    }

    /// The alternatives of a complete rule or a function.
    fn single_value(&mut self, rules: &[Definition<'a>], signature: &Signature, span: &Span) -> Result<Vec<Body>> {
        let mut bodies = Vec::new();
        for rule in rules {
            if let [branch] = &rule.branches[..] {
                bodies.push(self.branch(rule, branch, signature)?);
                continue;
            }
            let mut chain = Vec::new();
            for branch in &rule.branches {
                let body = self.branch(rule, branch, signature)?;
                chain.extend(self.agreeing(vec![body], signature, span)?);
            }
            if rules.len() == 1 {
                return Ok(chain);
            }
            let callee = Callee::Function(self.add(rule.span, signature, chain)?);
            let call = Op::Call(callee, signature.parameters().into_iter().map(Operand::Var).collect());
            bodies.push(Lowering::new(self, 0, None).body(|this| Ok(Some(this.compute(span, call))))?);
        }
        self.agreeing(bodies, signature, span)
    }

    /// Alternatives that fail the evaluation if the bodies give two values. Where they can't, the first one is enough.
    fn agreeing(&mut self, bodies: Vec<Body>, signature: &Signature, span: &Span) -> Result<Vec<Body>> {
        let is_constant = |body: &Body| matches!(body.output, Some(Operand::Constant(_)));
        let may_iterate =
            |step: &Step| matches!(&step.op, Op::Index(_, keys) if keys.iter().any(|key| key.var().is_some()));
        let cannot_conflict = match &bodies[..] {
            [body] => is_constant(body) || !body.steps.iter().any(may_iterate),
            _ => bodies.iter().all(|body| is_constant(body) && body.output == bodies[0].output),
        };
        if cannot_conflict {
            return Ok(bodies);
        }
        let cause = if signature.arguments.is_empty() {
            "complete rules must not produce multiple outputs"
        } else {
            "functions must not produce multiple outputs for same inputs"
        };
        let body = Lowering::new(self, 0, None).body(|this| {
            let values = this.compute(span, Op::Collect(Collection::Bag, bodies));
            Ok(Some(this.call(span, internal::SINGLE, vec![values, conflict(span, cause)])))
        })?;
        Ok(vec![body])
    }
}

impl Lowering<'_, '_> {
    /// One entry for [`Self::assemble`].
    pub(super) fn entry(&mut self, span: &Span, keys: Vec<Operand>, value: Operand, is_member: bool) -> Operand {
        let parts = [Operand::Constant(is_member.into()), value].into_iter().chain(keys);
        self.compute(span, Op::Array(parts.collect()))
    }

    /// The object of the entries that the bodies give.
    pub(super) fn assemble(&mut self, span: &Span, bodies: Vec<Body>) -> Operand {
        let entries = self.compute(span, Op::Collect(Collection::Bag, bodies));
        self.call(span, internal::ASSEMBLE, vec![entries, conflict(span, "object keys must be unique")])
    }

    pub(super) fn rule_call(&mut self, node: NodeId, mut arguments: Vec<Operand>, span: &Span) -> Result<Op> {
        let function = self.shared.function(node, self.input.is_some(), span)?;
        arguments.extend(self.input.clone());
        let call = Op::Call(Callee::Function(function), arguments);
        let is_set = self.shared.tree.nodes[node].is_set();
        Ok(if is_set { Op::Index(Root::Members(self.compute(span, call)), Vec::new()) } else { call })
    }
}

fn too_deep(span: &Span) -> CompileError {
    CompileError::unsupported(span, format_args!("a chain of {MAX_CALL_DEPTH} rules that use each other"))
}
