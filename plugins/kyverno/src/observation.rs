//! What the plugin makes of each watched object.

use reeve_sdk::{Fault, Object, Observation, Unit, isolate};
use serde::Serialize;
use serde_json::{Result, Value};

use crate::{
    background, catalog,
    cel::CelException,
    compiled::Compiled,
    discovery,
    error::UNSUPPORTED,
    exception::Exception,
    extension::Demands,
    index::Filed,
    kinds::{self, Family},
    settings::Settings,
    status::Written,
};

/// The host lists these for `reeve policies`.
const RULES_KEY: &str = "reeve.dev/rules";

/// The entries of one version of an object, and what is wrong with it.
type Checked = (Observation, Vec<Fault>);

#[derive(Serialize)]
struct ListedRule<'a> {
    rule: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

pub(crate) fn of(object: &Object, settings: &Settings) -> Result<Observation> {
    // The host makes what is nested too deeply shallower, so this doesn't fail.
    let body: Value = object.parse()?;
    let Some(own) = kinds::own(&object.reference.kind) else {
        return discovery::observe(Observation::default(), &object.reference, &body);
    };
    let filed = Filed::new(&object.reference, &body);
    if own.family == Family::Exception && !settings.honours_exceptions_in(&filed.origin.namespace) {
        return filed.as_ignored_exception();
    }
    let check = || match own.family {
        Family::Exception => exception(&filed),
        Family::Cleanup => Ok((Observation::default(), vec![Fault::new(UNSUPPORTED, "clean-up is unsupported")])),
        Family::Rules | Family::Cel | Family::ImageValidating => policy(&filed),
    };
    let (mut observation, faults) = isolate(reeve_sdk::Policy::new(&filed.origin.key()), check)
        .unwrap_or_else(|failure| Ok((Observation::default(), vec![Fault::new("Invalid", failure)])))?;

    let written = Written::new(&filed.origin, &body, &faults);
    if !written.is_refused {
        observation = observation.usable();
    }
    if let Some(problem) = &written.problem {
        observation = observation.problem(problem);
    }
    if matches!(own.family, Family::Rules | Family::Cel) {
        observation = observation.unit(background::root(&filed.origin)?);
    }
    if own.family != Family::Exception && !filed.origin.is_file() {
        observation = observation.unit(Unit::with(written.unit_key(), &written)?);
    }
    Ok(observation)
}

fn policy(filed: &Filed) -> Result<Checked> {
    // The index nests a policy a little deeper, and every other hook must be able to read it.
    if let Err(error) = serde_json::from_slice::<Value>(&serde_json::to_vec(&[[filed]])?) {
        return Ok((Observation::default(), vec![Fault::invalid("spec", error)]));
    }
    let compiled = Compiled::new(filed);
    let observation = catalog::file(filed.as_policy()?, filed, &compiled)?;
    let observation = Demands::of(&filed.origin, &compiled).file(observation)?;
    let (mut observation, faults) = background::Needs::file(observation, filed, &compiled)?;
    if let Compiled::Rules(policy) = &compiled {
        let rules = policy.written.iter().map(|(rule, fault)| {
            let problem = policy.fault.as_ref().or(fault.as_ref()).map(Fault::to_string);
            ListedRule { rule, problem }
        });
        observation = observation.entry(RULES_KEY, &Vec::from_iter(rules))?;
    }
    Ok((observation, [compiled.faults(), faults].concat()))
}

fn exception(filed: &Filed) -> Result<Checked> {
    let mut demands = Demands::new(&filed.origin);
    let fault = if filed.origin.kind().is(&kinds::CEL_EXCEPTION) {
        let exception = CelException::compile(filed);
        demands.add_reads(exception.needs());
        exception.fault().cloned()
    } else {
        let exception = Exception::compile(filed);
        if exception.as_ref().is_ok_and(|it| it.needs_roles) {
            demands.add_roles();
        }
        exception.err()
    };
    Ok((demands.file(filed.as_exception()?)?, Vec::from_iter(fault)))
}
