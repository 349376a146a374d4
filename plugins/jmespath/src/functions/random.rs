//! Text that matches a regular expression. It is derived from the environment's seed, so a call can be replayed.

use regex_syntax::hir::{Class, Hir, HirKind};
use sha2::{Digest, Sha256};

use super::{Arguments, Entry};
use crate::{
    Error, Result,
    data::{Data, owned},
};

const MAX_STEPS: usize = 1 << 16;
/// How many more times than its least a `*` or a `+` may repeat.
const MAX_EXTRA_REPEATS: u32 = 32;

pub(super) const FUNCTIONS: &[Entry] = &[("random", 1, random)];

fn random<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let pattern = call.text(0)?;
    if pattern.is_empty() {
        return Err(Error::invalid("the pattern is empty"));
    }
    let tree = regex_syntax::parse(reeve_re2::compile(pattern)?.as_str()).map_err(Error::invalid)?;
    let interpreter = call.interpreter;
    let draw = interpreter.draws.replace(interpreter.draws.get() + 1);
    let seed = Sha256::new().chain_update(draw.to_le_bytes()).chain_update(interpreter.environment.seed());
    let mut generator = Generator { seed, steps: 0, text: String::new() };
    generator.write(&tree)?;
    owned(generator.text)
}

struct Generator {
    seed: Sha256,
    steps: usize,
    text: String,
}

impl Generator {
    fn write(&mut self, tree: &Hir) -> Result<()> {
        self.steps += 1;
        if self.steps.max(self.text.len()) > MAX_STEPS {
            return Err(Error::invalid("the text would be too long"));
        }
        match tree.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text += &String::from_utf8_lossy(&literal.0),
            HirKind::Class(class) => self.character(class)?,
            HirKind::Capture(group) => self.write(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(choices) => self.write(&choices[self.below(choices.len())])?,
            HirKind::Repetition(repetition) => {
                let extra = repetition.max.map_or(MAX_EXTRA_REPEATS, |most| most - repetition.min);
                let times = repetition.min as usize + self.below(extra as usize + 1);
                (0..times).try_for_each(|_| self.write(&repetition.sub))?;
            }
        }
        Ok(())
    }

    /// Printable ASCII if the class has any, so that `.` and `[^a]` give something usable.
    fn character(&mut self, class: &Class) -> Result<()> {
        let ranges: Vec<_> = match class {
            Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
            Class::Bytes(class) => class.iter().map(|range| char::from(range.start())..=range.end().into()).collect(),
        };
        let mut choices: Vec<_> = (' '..='~').filter(|it| ranges.iter().any(|range| range.contains(it))).collect();
        if choices.is_empty() {
            choices.extend(ranges.into_iter().flatten().take(256));
        }
        if choices.is_empty() {
            return Err(Error::invalid("nothing matches the pattern"));
        }
        self.text.push(choices[self.below(choices.len())]);
        Ok(())
    }

    /// Each step makes at most one choice.
    fn below(&self, count: usize) -> usize {
        let hash = self.seed.clone().chain_update((self.steps as u64).to_le_bytes()).finalize();
        let number = hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
        (number % count as u64) as usize
    }
}
