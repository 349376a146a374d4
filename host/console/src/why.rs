//! All that the replicas know of one object: which units have to do with it, and which policies refused it.

use std::collections::BTreeMap;

use reeve_engine::{Denial, DenialQuery, ObjectQuery, WhyReport};
use reeve_sources::{ResourceType, Resources};
use serde::Serialize;

use crate::{AdminRequest, RunningEngine, installation::Error};

/// It has a report, or denials, or both.
#[derive(Serialize)]
pub struct WhyAnswer {
    #[serde(flatten)]
    pub report: Option<WhyReport>,
    pub denials: Vec<Denial>,
    /// Why some denials may be missing.
    #[serde(skip)]
    pub gaps: Vec<String>,
}

impl RunningEngine {
    pub async fn why(&self, mut query: ObjectQuery) -> Result<WhyAnswer, Error> {
        let built_in = Resources::built_in();
        let is_short = |known: &&ResourceType| !known.kind.eq_ignore_ascii_case(&query.kind);
        if let Some(known) = built_in.named(&query.kind).filter(is_short) {
            query.kind = known.to_kind().qualified();
        }
        let report = self.ask::<WhyReport>(&AdminRequest::Why(query.clone())).await;
        // The report has the kind in full, also for a CRD's short name.
        let kind = report.as_ref().map_or(query.kind.clone(), |report| report.object.kind.clone());
        let about = DenialQuery { object: Some(ObjectQuery { kind, ..query }), ..DenialQuery::default() };
        let (denials, gaps) = match self.denials(&about, &mut BTreeMap::new()).await {
            Ok(answer) => answer,
            Err(error) => (Vec::new(), vec![format!("can't ask for its refusals: {error}")]),
        };
        // An object that was refused may be of a kind that no plugin watches, and any replica can tell of it.
        let report = if denials.is_empty() { Some(report?) } else { report.ok() };
        Ok(WhyAnswer { report, denials, gaps })
    }
}
