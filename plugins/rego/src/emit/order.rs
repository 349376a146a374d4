//! Chooses the order of a body's steps: the order of the text, except that a step waits for the variables it needs.

use std::collections::{BTreeSet, VecDeque};

use super::{Emitter, Goal, Result};
use crate::ir::{Body, Collection, Op, Operand, Root, Step, Var};

pub(super) struct Plan<'a> {
    pub remaining: VecDeque<&'a Step>,
    /// The body's own variables. A closure that names one of these shares it, and so waits for it.
    own: BTreeSet<Var>,
    /// Whether the order of the solutions shows in the result.
    is_ordered: bool,
}

impl<'a> Emitter<'a> {
    pub(super) fn plan(&self, body: &'a Body, goal: Goal) -> Plan<'a> {
        // A negation binds nothing, so its variables are those of the body around it.
        let negations = body.steps.iter().filter(|step| matches!(step.op, Op::Not(_)));
        let negated = negations.flat_map(|step| step.op.bodies()).flat_map(Body::own_vars);
        Plan {
            remaining: body.steps.iter().collect(),
            own: body.own_vars().chain(negated.filter(|&var| self.lowered.names[var].is_some())).collect(),
            is_ordered: matches!(goal, Goal::Collect(Collection::Array, _)),
        }
    }

    pub(super) fn next_step(&mut self, plan: &mut Plan<'a>) -> Result<Option<&'a Step>> {
        // A scan of the inventory goes last if it may. Each value that is known by then can narrow it.
        let may_wait = |step: &Step| match &step.op {
            Op::Index(Root::Inventory, keys) => !plan.is_ordered && !keys.iter().all(|key| self.is_bound(key)),
            _ => false,
        };
        let is_ready = |step: &Step| self.missing(step, &plan.own).is_empty();
        let next =
            plan.remaining.iter().position(|step| !may_wait(step) && is_ready(step) && !self.guesses(step, plan));
        if let Some(next) = next.or_else(|| plan.remaining.iter().position(|step| is_ready(step))) {
            return Ok(plan.remaining.remove(next));
        }
        let missing = |&step: &&'a Step| self.missing(step, &plan.own).into_iter().map(move |var| (step, var));
        let missing: Vec<_> = plan.remaining.iter().flat_map(missing).collect();
        // What a step gives to another is not to blame, so the last variable that was declared is the best guess.
        let is_assigned =
            |var| plan.remaining.iter().any(|it| matches!(it.op, Op::Unify(Operand::Var(left), _) if left == var));
        let blame = |&&(_, var): &&(&Step, Var)| (self.lowered.names[var].is_none(), is_assigned(var));
        let Some(&(step, var)) = missing.iter().min_by_key(blame) else { return Ok(None) };
        self.span = &step.span;
        Err(self.unsafe_var(var))
    }

    /// Whether the step would try every key of a collection, where a waiting read of the inventory leads to that key.
    fn guesses(&self, step: &Step, plan: &Plan) -> bool {
        let Op::Index(Root::Input | Root::Operand(_) | Root::Members(_), keys) = &step.op else { return false };
        let earlier = || plan.remaining.iter().take_while(|earlier| !std::ptr::eq(**earlier, step));
        keys.iter().filter(|key| !self.is_bound(key)).any(|key| {
            earlier().any(|earlier| earlier.result == key.var() && matches!(earlier.op, Op::Index(..) | Op::Call(..)))
        })
    }

    /// The variables that must be bound before the step can run.
    fn missing(&self, step: &Step, own: &BTreeSet<Var>) -> Vec<Var> {
        let has_result = step.result.is_some_and(|result| self.registers[result].is_some());
        let needed = match &step.op {
            Op::Index(Root::Operand(root) | Root::Members(root), _) => vec![root],
            Op::Index(..) => Vec::new(),
            Op::Array(_) if has_result => Vec::new(),
            Op::Object(fields) if has_result => fields.iter().map(|(key, _)| key).collect(),
            Op::Unify(left, right) if self.is_bound(left) || self.is_bound(right) => Vec::new(),
            op => op.operands(),
        };
        let shared = step.op.bodies().iter().flat_map(Body::all_vars).filter(|var| own.contains(var));
        needed.into_iter().filter_map(Operand::var).chain(shared).filter(|&var| self.registers[var].is_none()).collect()
    }
}
