//! A runtime that runs nothing, and says what it is told to.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde_json::Value;

use super::{PodState, Runtime, text};

/// With no cue, a pod is ready at once, or succeeds if it is one that runs to an end. Clones share their cues.
#[derive(Clone, Default)]
pub struct Cues(Arc<Mutex<Vec<(String, PodState)>>>);

impl Cues {
    /// From now on, this is the state of the pods whose names start so. The latest cue that fits counts.
    pub fn cue(&self, name_prefix: &str, state: PodState) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((name_prefix.to_owned(), state));
    }
}

#[async_trait]
impl Runtime for Cues {
    async fn run(&mut self, pod: &Value) -> PodState {
        let cues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match cues.iter().rfind(|(prefix, _)| text(&pod["metadata"]["name"]).starts_with(prefix)) {
            Some((_, state)) => state.clone(),
            None if pod["spec"]["restartPolicy"] == "Always" => PodState::Ready,
            None => PodState::Succeeded,
        }
    }
}
