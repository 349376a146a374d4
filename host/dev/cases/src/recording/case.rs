//! Turns a recording into a case that passes.

use std::collections::BTreeMap;

use reeve_contract::Fields;
use reeve_engine::{Loaded, Loader, Refusal};

use super::{
    Player, Recording,
    input::Call,
    read_log::{Asked, Found, Read},
};
use crate::{Case, CaseFile, CaseFileError, Fault, Runner, StepError};

#[derive(Debug, thiserror::Error)]
pub enum ToCaseError {
    #[error("a case can't say that {0} was unavailable")]
    UnavailableRead(String),
    #[error("a case needs the objects of a set, and `order` sees only their entries")]
    Order,
    #[error("a case runs `extend` and `prepare` by itself; give it the policies, or record an `admit`")]
    Setup,
    #[error(transparent)]
    Load(#[from] Refusal),
    #[error(transparent)]
    Run(#[from] StepError),
    #[error(transparent)]
    Write(#[from] CaseFileError),
}

impl Recording {
    /// The text of a file of cases, which expects what this version does.
    pub fn to_case(&self, loader: &Loader, loaded: Loaded) -> Result<String, ToCaseError> {
        let mut runner = Runner::new(loader, &loaded.paths, loaded.spec.clone())?;
        // The result names the keys that are worth checking.
        let expect = serde_json::from_value(Player::new(loaded).play(self).result).ok();
        let mut file = CaseFile { cases: vec![Case { expect, ..self.step()? }], ..CaseFile::default() };
        let misses = runner.run(&file, &file.cases[0]);
        match misses.into_iter().next().map(|miss| miss.fault) {
            Some(Fault::Broken(why)) => return Err(why.into()),
            Some(Fault::Differs { actual, .. }) => file.cases[0].expect = Some(*actual),
            None => {}
        }
        Ok(file.to_yaml("the case")?)
    }

    fn step(&self) -> Result<Case, ToCaseError> {
        let mut case =
            Case { name: self.title(), config: self.config.settings.clone(), at: Some(self.at), ..Case::default() };
        let mut objects = BTreeMap::new();
        for Read { asked, found } in self.reads.iter().cloned() {
            match (asked, found) {
                (Asked::Lookup(key), Found::Values(values)) => drop(case.index.insert(key, values)),
                (Asked::Get { whole, .. } | Asked::List { whole, .. }, Found::Objects(found)) => {
                    for mut given in found {
                        let is_cut = Fields::forget(&mut given.body);
                        if (whole && !is_cut) || !objects.contains_key(&given.target) {
                            objects.insert(given.target.clone(), given);
                        }
                    }
                }
                (_, Found::Denied(_) | Found::Invalid(_)) => {}
                (asked, _) => return Err(ToCaseError::UnavailableRead(asked.to_string())),
            }
        }
        case.given = objects.into_values().collect();
        match self.call.clone() {
            Call::Observe(mut object) => {
                Fields::forget(&mut object.body);
                case.given.push(object);
            }
            Call::Reconcile(call) => case.reconcile = Some(call),
            Call::Authorize(call) => case.authorize = Some(call),
            Call::Admit(call) => case.admit = Some(call),
            Call::Request(call) => case.request = Some(call),
            Call::Health(call) => case.health = Some(call),
            Call::Order { .. } => return Err(ToCaseError::Order),
            Call::Extend | Call::Prepare => return Err(ToCaseError::Setup),
        }
        Ok(case)
    }
}
