//! Requests that every replica can answer. A plugin that has no version keeps all of them from leading.

use serde::de::DeserializeOwned;

use super::{Error, Installation};
use crate::{AdminRequest, remote::Role};

impl Installation {
    /// The leader answers if it can, and otherwise the first other replica that does.
    pub async fn ask_any<T: DeserializeOwned>(&self, request: &AdminRequest) -> Result<T, Error> {
        self.connector.assume(Role::needed_for(request)).await?;
        let (leader, mut first_error) = (self.leader().await.ok(), None);
        let others = self.pods.iter().filter(|pod| leader.is_none_or(|leader| leader.name() != pod.name()));
        for pod in leader.into_iter().chain(others) {
            match self.connector.ask(pod, request).await {
                Ok(answer) => return Ok(answer),
                Err(error) => _ = first_error.get_or_insert(error.at(pod.name())),
            }
        }
        Err(first_error.unwrap_or(Error::NoLeader(Vec::new())))
    }
}
