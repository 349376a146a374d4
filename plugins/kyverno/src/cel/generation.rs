//! The `generate` list of a GeneratingPolicy.

use reeve_cel::{Program, Scope, Variables, compile_field};
use reeve_sdk::{Fault, Field};

use super::{
    library::{Downstream, ENVIRONMENT},
    usage::Survey,
};
use crate::error::{Error, Result};

pub(super) struct Generations(Vec<Program>);

/// What a policy wants for one trigger.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Generated {
    Objects(Vec<Downstream>),
    /// It turns out not to apply, for this reason.
    Skip(String),
}

impl Generations {
    pub(super) fn compile(spec: &Field, variables: &Variables, survey: &mut Survey) -> Result<Self, Fault> {
        let mut programs = Vec::new();
        for (index, entry) in spec.get("generate").items()?.iter().enumerate() {
            entry.expect_only(&["expression"])?;
            let field = format!("spec.generate[{index}].expression");
            let written = entry.get("expression").required_text()?;
            let program = compile_field(&ENVIRONMENT, variables, &field, written, &["bool"])?;
            survey.add(&field, &program)?;
            programs.push(program);
        }
        if programs.is_empty() {
            return Err(spec.get("generate").invalid("is required"));
        }
        Ok(Self(programs))
    }

    /// Their results mean nothing. What counts is what they give to `generator.Apply`.
    pub(super) fn run(&self, scope: &Scope) -> Result<()> {
        for (index, program) in self.0.iter().enumerate() {
            program
                .evaluate(scope)
                .map_err(|why| Error::invalid(why).context(format_args!("spec.generate[{index}]")))?;
        }
        Ok(())
    }
}
