//! Writes a program for regorus's machine.
//!
//! The machine has no jumps. A guard that fails goes on with the next item of the innermost loop, or outside any loop
//! with the function's next alternative. So a body whose failure must be caught runs in a loop over one item.

mod inventory;
mod order;
mod step;

use std::{mem, sync::Arc};

use regorus::{
    Value,
    rvm::{
        Instruction, Program,
        instructions::{BuiltinCallParams, GuardMode, LoopMode, LoopStartParams},
        program::{BuiltinInfo, FunctionInfo, RuleInfo, RuleType},
    },
    unstable::Span,
};

use crate::{
    builtins::Builtin,
    data::Reference,
    error::CompileError,
    ir::{self, Body, Collection, Function, MAX_ARGUMENTS, Operand, Var},
};

type Result<T> = std::result::Result<T, CompileError>;
type Register = u8;

/// A function's value. Its arguments follow.
const RESULT: Register = 0;
/// Tables and instructions are numbered in 16 bits.
const MAX_ENTRIES: usize = 65_000;

pub(crate) fn program(lowered: &ir::Program) -> Result<(Program, Vec<Reference>)> {
    let mut program = Program::new();
    let entry = lowered.functions.len() - 1;
    program.instructions.push(Instruction::CallRule { dest: RESULT, rule_index: entry as u16 });
    program.instructions.push(Instruction::Return { value: RESULT });
    let mut emitter = Emitter {
        lowered,
        program,
        references: Vec::new(),
        span: &lowered.functions[entry].span,
        registers: vec![None; lowered.names.len()],
        bound: Vec::new(),
        scratch: 0,
        unused: 0,
        most_used: 0,
        loops: Vec::new(),
    };
    lowered.functions.iter().try_for_each(|function| emitter.function(function))?;
    Ok((emitter.program, emitter.references))
}

struct Emitter<'a> {
    lowered: &'a ir::Program,
    program: Program,
    references: Vec<Reference>,
    /// Where the current step is.
    span: &'a Span,
    /// The register of each variable that is bound.
    registers: Vec<Option<Register>>,
    /// The bound variables, in the order in which they were bound.
    bound: Vec<Var>,
    /// Holds a value that the next instruction tests.
    scratch: Register,
    /// The first free register. They are freed in the reverse order of their use.
    unused: Register,
    most_used: Register,
    /// The loops that are open.
    loops: Vec<u16>,
}

/// What becomes of a body's solutions.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// The first one's output is the function's value.
    Return,
    Collect(Collection, Register),
    /// The enclosing loop's item succeeds if there is one.
    Test,
}

impl Goal {
    fn loop_mode(self) -> LoopMode {
        if self == Self::Test { LoopMode::Any } else { LoopMode::ForEach }
    }
}

/// A state to go back to.
struct Mark {
    bound: usize,
    unused: Register,
    loops: usize,
}

impl<'a> Emitter<'a> {
    fn function(&mut self, function: &'a Function) -> Result<()> {
        self.span = &function.span;
        let start = self.mark();
        (self.unused, self.most_used) = (RESULT + 1, 0);
        for &parameter in &function.parameters {
            let register = self.register()?;
            self.bind(parameter, register);
        }
        self.scratch = self.register()?;
        let mut definitions = Vec::new();
        for body in &function.alternatives {
            definitions.push(vec![self.program.instructions.len() as u32]);
            self.body(body, Goal::Return)?;
            self.push(Instruction::RuleReturn {});
        }
        self.restore(start);
        // The machine copies this at each call, so it holds nothing that would need memory.
        let mut info = RuleInfo::new(String::new(), RuleType::Complete, Arc::new(definitions), RESULT, self.most_used);
        (info.destructuring_blocks, info.else_bodies) = (Vec::new(), Vec::new());
        info.early_exit_on_first_success = true;
        let num_params = function.parameters.len() as u32;
        info.function_info = (num_params > 0).then(|| FunctionInfo { param_names: Vec::new(), num_params });
        self.program.rule_infos.push(info);
        if self.program.instructions.len().max(self.program.literals.len()) > MAX_ENTRIES {
            let what = format_args!("a policy of more than {MAX_ENTRIES} instructions");
            return Err(CompileError::unsupported(&function.span, what));
        }
        Ok(())
    }

    fn body(&mut self, body: &'a Body, goal: Goal) -> Result<()> {
        let start = self.mark();
        let mut plan = self.plan(body, goal);
        while let Some(step) = self.next_step(&mut plan)? {
            self.span = &step.span;
            self.step(step, goal, &plan.remaining)?;
        }
        if let Some(output) = &body.output {
            let value = self.load(output)?;
            match goal {
                Goal::Return => {
                    self.push(Instruction::Move { dest: RESULT, src: value });
                    self.push(Instruction::RuleReturn {});
                }
                Goal::Collect(Collection::Set, set) => self.push(Instruction::SetAdd { set, value }),
                Goal::Collect(_, arr) => self.push(Instruction::ArrayPush { arr, value }),
                Goal::Test => {}
            }
        }
        while self.loops.len() > start.loops {
            self.end_loop();
            if goal == Goal::Test {
                self.guard(self.scratch, GuardMode::Condition);
            }
        }
        self.restore(start);
        Ok(())
    }

    /// Runs a body and goes on whether or not it has a solution. For [`Goal::Test`], the scratch register says which.
    fn attempt(&mut self, body: &'a Body, goal: Goal) -> Result<()> {
        let start = self.mark();
        let item = self.load(&Operand::Constant(vec![Value::Null].into()))?;
        self.start_loop(LoopMode::Any, item, item, item);
        self.body(body, goal)?;
        self.end_loop();
        self.restore(start);
        Ok(())
    }

    /// If `key_reg` and `value_reg` are the same register, it gets the value.
    fn start_loop(&mut self, mode: LoopMode, collection: Register, key_reg: Register, value_reg: Register) {
        let body_start = (self.program.instructions.len() + 1) as u16;
        let result_reg = self.scratch;
        let params = LoopStartParams { mode, collection, key_reg, value_reg, result_reg, body_start, loop_end: 0 };
        let loops = &mut self.program.instruction_data.loop_params;
        let params_index = append(loops, params);
        self.loops.push(params_index);
        self.push(Instruction::LoopStart { params_index });
    }

    fn end_loop(&mut self) {
        let Some(index) = self.loops.pop() else { return };
        let params = &mut self.program.instruction_data.loop_params[usize::from(index)];
        params.loop_end = (self.program.instructions.len() + 1) as u16;
        let next = Instruction::LoopNext { body_start: params.body_start, loop_end: params.loop_end };
        self.push(next);
    }

    fn call_builtin(&mut self, builtin: Builtin, arguments: &[Register], dest: Register) {
        // With no name, the machine caches nothing.
        let info = BuiltinInfo { name: String::new(), num_args: builtin.1.into() };
        let builtin_index = append(&mut self.program.builtin_info_table, info);
        self.program.resolved_builtins.push(builtin);
        let params = BuiltinCallParams { dest, builtin_index, num_args: builtin.1, args: padded(arguments) };
        let params_index = append(&mut self.program.instruction_data.builtin_call_params, params);
        self.push(Instruction::BuiltinCall { params_index });
    }

    fn push(&mut self, instruction: Instruction) {
        self.program.instructions.push(instruction);
    }

    fn guard(&mut self, register: Register, mode: GuardMode) {
        self.push(Instruction::Guard { register, mode });
    }

    fn literal(&mut self, value: &Value) -> u16 {
        append(&mut self.program.literals, value.clone())
    }

    fn register(&mut self) -> Result<Register> {
        let too_many = || CompileError::unsupported(self.span, "a rule that holds more than 250 values at once");
        let next = self.unused.checked_add(1).ok_or_else(too_many)?;
        self.most_used = self.most_used.max(next);
        Ok(mem::replace(&mut self.unused, next))
    }

    /// The register that holds an operand.
    fn load(&mut self, operand: &Operand) -> Result<Register> {
        match operand {
            Operand::Var(var) => self.registers[*var].ok_or_else(|| self.unsafe_var(*var)),
            Operand::Constant(value) => {
                let (dest, literal_idx) = (self.register()?, self.literal(value));
                self.push(Instruction::Load { dest, literal_idx });
                Ok(dest)
            }
        }
    }

    fn load_all<'o>(&mut self, operands: impl IntoIterator<Item = &'o Operand>) -> Result<Vec<Register>> {
        operands.into_iter().map(|operand| self.load(operand)).collect()
    }

    fn is_bound(&self, operand: &Operand) -> bool {
        operand.var().is_none_or(|var| self.registers[var].is_some())
    }

    fn bind(&mut self, var: Var, register: Register) {
        self.registers[var] = Some(register);
        self.bound.push(var);
    }

    fn unsafe_var(&self, var: Var) -> CompileError {
        let name = self.lowered.names[var].as_deref().unwrap_or("_");
        CompileError::invalid(self.span, format_args!("var {name} is unsafe"))
    }

    fn mark(&self) -> Mark {
        Mark { bound: self.bound.len(), unused: self.unused, loops: self.loops.len() }
    }

    fn restore(&mut self, mark: Mark) {
        self.bound.drain(mark.bound..).for_each(|var| self.registers[var] = None);
        self.unused = mark.unused;
    }
}

/// Returns the entry's index. If that doesn't fit, the program is refused when its function ends.
fn append<T>(table: &mut Vec<T>, entry: T) -> u16 {
    table.push(entry);
    (table.len() - 1) as u16
}

fn padded(arguments: &[Register]) -> [Register; MAX_ARGUMENTS] {
    std::array::from_fn(|index| arguments.get(index).copied().unwrap_or_default())
}
