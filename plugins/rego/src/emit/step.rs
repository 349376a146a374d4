//! Writes the instructions of one step.

use std::collections::VecDeque;

use regorus::{
    Value,
    rvm::{
        Instruction,
        instructions::{
            ArrayCreateParams, ChainedIndexParams, FunctionCallParams, GuardMode, LiteralOrRegister, LoopMode,
            ObjectCreateParams, SetCreateParams,
        },
    },
    unstable::BoolOp,
};

use super::{Emitter, Goal, Register, Result, append, padded};
use crate::{
    builtins::{comparisons, internal},
    ir::{Body, Callee, Collection, Op, Operand, Root, Step},
};

impl<'a> Emitter<'a> {
    /// `later` are the steps of the same body that have not been written yet.
    pub(super) fn step(&mut self, step: &'a Step, goal: Goal, later: &VecDeque<&Step>) -> Result<()> {
        let start = self.mark();
        let result = step.result.and_then(|result| self.registers[result]);
        let is_pattern = !step.op.operands().iter().all(|operand| self.is_bound(operand));
        let value = match (&step.op, result) {
            (Op::Unify(left, right), _) => {
                let (known, other) = if self.is_bound(left) { (left, right) } else { (right, left) };
                let known = self.load(known)?;
                return self.unify(other, known);
            }
            (Op::Array(items), Some(array)) if is_pattern => {
                let fields = items.iter().enumerate().map(|(index, item)| (Operand::Constant(index.into()), item));
                return self.destructure(array, Value::new_array(), fields.collect());
            }
            (Op::Object(fields), Some(object)) if is_pattern => {
                let fields = fields.iter().map(|(key, value)| (key.clone(), value));
                return self.destructure(object, Value::new_object(), fields.collect());
            }
            (Op::Not(body), _) => return self.negation(body),
            (Op::Every { key, value, domain, body }, _) => {
                let (domain, key_register, value_register) = (self.load(domain)?, self.register()?, self.register()?);
                self.start_loop(LoopMode::Every, domain, key_register, value_register);
                self.bind(*key, key_register);
                self.bind(*value, value_register);
                self.body(body, Goal::Test)?;
                self.end_loop();
                self.restore(start);
                self.guard(self.scratch, GuardMode::Condition);
                return Ok(());
            }
            _ => self.value(step, goal, later)?,
        };
        let Some(result) = step.result else {
            self.guard(value, GuardMode::Condition);
            if !is_pattern {
                self.restore(start);
            }
            return Ok(());
        };
        if matches!(step.op, Op::Index(..) | Op::Call(..)) {
            self.guard(value, GuardMode::NotUndefined);
        }
        self.unify(&Operand::Var(result), value)
    }

    /// Binds the operand to the register, or requires that they are equal.
    fn unify(&mut self, operand: &Operand, value: Register) -> Result<()> {
        match operand.var().filter(|_| !self.is_bound(operand)) {
            Some(var) => self.bind(var, value),
            None => {
                let start = self.mark();
                let left = self.load(operand)?;
                self.push(Instruction::AssertEq { left, right: value });
                self.restore(start);
            }
        }
        Ok(())
    }

    /// Requires that the value has the type of `like` and just these fields.
    fn destructure(&mut self, value: Register, like: Value, fields: Vec<(Operand, &Operand)>) -> Result<()> {
        let start = self.mark();
        let shape = self.load_all(&[Operand::Constant(like), Operand::Constant(fields.len().into())])?;
        self.call_builtin(internal::HAS_SHAPE, &[value, shape[0], shape[1]], self.scratch);
        self.guard(self.scratch, GuardMode::Condition);
        self.restore(start);
        for (key, part) in fields {
            let dest = self.register()?;
            self.follow(value, &[key], dest)?;
            self.guard(dest, GuardMode::NotUndefined);
            self.unify(part, dest)?;
        }
        Ok(())
    }

    fn negation(&mut self, body: &'a Body) -> Result<()> {
        let start = self.mark();
        let outcome = match &body.steps[..] {
            // Most negations are of one lookup or call, which needs no loop to catch its failure.
            [step] if step.op.operands().iter().all(|operand| self.is_bound(operand)) => {
                self.value(step, Goal::Test, &VecDeque::new())?
            }
            _ => self.attempt(body, Goal::Test).map(|()| self.scratch)?,
        };
        self.guard(outcome, GuardMode::Not);
        self.restore(start);
        Ok(())
    }

    /// Computes a step's value, which may be undefined.
    fn value(&mut self, step: &'a Step, goal: Goal, later: &VecDeque<&Step>) -> Result<Register> {
        if let Op::Index(root, keys) = &step.op {
            let root = match root {
                Root::Operand(operand) => self.load(operand)?,
                Root::Members(members) => return self.members(members, keys, goal),
                Root::Input => self.register().inspect(|&dest| self.push(Instruction::LoadInput { dest }))?,
                Root::Inventory => self.read_inventory(step, keys, later)?,
            };
            return self.index(root, keys, goal);
        }
        let dest = self.register()?;
        let start = self.mark();
        let operands = self.load_all(step.op.operands())?;
        match &step.op {
            Op::Call(callee, _) => self.call(callee, &operands, dest),
            Op::Array(_) => self.array(operands, dest),
            Op::Set(_) => {
                let sets = &mut self.program.instruction_data.set_create_params;
                let params_index = append(sets, SetCreateParams { dest, elements: operands });
                self.push(Instruction::SetCreate { params_index });
            }
            Op::Object(_) => {
                let params = ObjectCreateParams {
                    dest,
                    template_literal_idx: self.literal(&Value::new_object()),
                    literal_key_fields: Vec::new(),
                    fields: operands.chunks(2).map(|field| (field[0], field[1])).collect(),
                };
                let params_index = append(&mut self.program.instruction_data.object_create_params, params);
                self.push(Instruction::ObjectCreate { params_index });
            }
            Op::Collect(collection, bodies) => {
                let is_set = *collection == Collection::Set;
                self.push(if is_set { Instruction::SetNew { dest } } else { Instruction::ArrayNew { dest } });
                bodies.iter().try_for_each(|body| self.attempt(body, Goal::Collect(*collection, dest)))?;
            }
            Op::Index(..) | Op::Unify(..) | Op::Not(_) | Op::Every { .. } => {
                unreachable!("these have no value to compute")
            }
        }
        self.restore(start);
        Ok(dest)
    }

    pub(super) fn array(&mut self, elements: Vec<Register>, dest: Register) {
        let arrays = &mut self.program.instruction_data.array_create_params;
        let params_index = append(arrays, ArrayCreateParams { dest, elements });
        self.push(Instruction::ArrayCreate { params_index });
    }

    fn call(&mut self, callee: &Callee, arguments: &[Register], dest: Register) {
        let args = padded(arguments);
        let [left, right, ..] = args;
        let instruction = match callee {
            Callee::Builtin(builtin) => return self.call_builtin(*builtin, arguments, dest),
            Callee::Function(function) if arguments.is_empty() => {
                Instruction::CallRule { dest, rule_index: *function as u16 }
            }
            Callee::Function(function) => {
                let (func_rule_index, num_args) = (*function as u16, arguments.len() as u8);
                let calls = &mut self.program.instruction_data.function_call_params;
                let params_index = append(calls, FunctionCallParams { dest, func_rule_index, num_args, args });
                Instruction::FunctionCall { params_index }
            }
            Callee::Member => Instruction::Contains { dest, collection: right, value: left },
            Callee::Compare(BoolOp::Eq) => Instruction::Eq { dest, left, right },
            Callee::Compare(BoolOp::Ne) => Instruction::Ne { dest, left, right },
            Callee::Compare(BoolOp::Lt) => return self.call_builtin(comparisons::LESS, arguments, dest),
            Callee::Compare(BoolOp::Le) => return self.call_builtin(comparisons::AT_MOST, arguments, dest),
            Callee::Compare(BoolOp::Gt) => return self.call_builtin(comparisons::GREATER, arguments, dest),
            Callee::Compare(BoolOp::Ge) => return self.call_builtin(comparisons::AT_LEAST, arguments, dest),
        };
        self.push(instruction);
    }

    /// A loop over the members needs no set, unless their order and their number show in the result.
    fn members(&mut self, members: &Operand, keys: &[Operand], goal: Goal) -> Result<Register> {
        let (members, dest) = (self.load(members)?, self.register()?);
        match keys.split_first() {
            Some((key @ Operand::Var(var), rest))
                if !self.is_bound(key) && !matches!(goal, Goal::Collect(Collection::Array, _)) =>
            {
                self.start_loop(goal.loop_mode(), members, dest, dest);
                self.bind(*var, dest);
                self.index(dest, rest, goal)
            }
            _ => {
                self.call_builtin(internal::TO_SET, &[members], dest);
                self.index(dest, keys, goal)
            }
        }
    }

    /// Follows the keys, and starts a loop at each one that is not bound.
    fn index(&mut self, root: Register, mut keys: &[Operand], goal: Goal) -> Result<Register> {
        let mut current = root;
        while let Some(first) = keys.first() {
            let dest = self.register()?;
            let known = keys.iter().take_while(|key| self.is_bound(key)).count();
            if known > 0 {
                self.follow(current, &keys[..known], dest)?;
            } else if let Operand::Var(var) = *first {
                let is_wildcard = self.lowered.names[var].as_deref() == Some("_");
                let key = if is_wildcard { dest } else { self.register()? };
                match goal {
                    Goal::Collect(Collection::Array, _) => self.start_ordered_loop(current, key, dest)?,
                    _ => self.start_loop(goal.loop_mode(), current, key, dest),
                }
                self.bind(var, key);
            }
            (current, keys) = (dest, &keys[known.max(1)..]);
        }
        Ok(current)
    }

    /// The machine's own order of keys is not always OPA's, and an array would show that.
    fn start_ordered_loop(&mut self, collection: Register, key: Register, value: Register) -> Result<()> {
        let ordered = self.register()?;
        self.call_builtin(if key == value { internal::VALUES } else { internal::KEYS }, &[collection], ordered);
        self.start_loop(LoopMode::ForEach, ordered, key, key);
        if key != value {
            self.push(Instruction::Index { dest: value, container: collection, key });
        }
        Ok(())
    }

    fn follow(&mut self, root: Register, keys: &[Operand], dest: Register) -> Result<()> {
        let mut component = |key: &Operand| match key {
            Operand::Constant(value) => Ok(LiteralOrRegister::Literal(self.literal(value))),
            Operand::Var(_) => self.load(key).map(LiteralOrRegister::Register),
        };
        let path_components = keys.iter().map(&mut component).collect::<Result<Vec<_>>>()?;
        let instruction = match path_components[..] {
            [LiteralOrRegister::Literal(literal_idx)] => {
                Instruction::IndexLiteral { dest, container: root, literal_idx }
            }
            [LiteralOrRegister::Register(key)] => Instruction::Index { dest, container: root, key },
            _ => {
                let chains = &mut self.program.instruction_data.chained_index_params;
                let params_index = append(chains, ChainedIndexParams { dest, root, path_components });
                Instruction::ChainedIndex { params_index }
            }
        };
        self.push(instruction);
        Ok(())
    }
}
