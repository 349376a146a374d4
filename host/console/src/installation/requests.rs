//! The history of requests, from all replicas.

use futures::future::join_all;
use reeve_engine::{RequestHistory, RequestHistoryPage};

use super::{Error, Installation, pod::Pod};
use crate::{AdminRequest, remote::Role};

impl Installation {
    /// With why any replica gave none. It fails if none answers.
    pub async fn request_history(&self) -> Result<(RequestHistory, Vec<Error>), Error> {
        self.connector.assume(Role::Operator).await?;
        let replies = join_all(self.pods.iter().map(|pod| self.requests_of(pod))).await;
        let (mut replicas, mut errors) = (Vec::new(), Vec::new());
        for (pod, reply) in self.pods.iter().zip(replies) {
            match reply {
                Ok(requests) => replicas.push(requests),
                Err(error) => errors.push(error.at(pod.name())),
            }
        }
        if replicas.is_empty() && !errors.is_empty() {
            return Err(errors.remove(0));
        }
        Ok((RequestHistory::of(replicas), errors))
    }

    async fn requests_of(&self, pod: &Pod) -> Result<RequestHistoryPage, Error> {
        let mut all: RequestHistoryPage =
            self.connector.ask(pod, &AdminRequest::Requests { after: String::new() }).await?;
        while let Some(after) = all.next().map(str::to_owned) {
            all.append(self.connector.ask(pod, &AdminRequest::Requests { after }).await?);
        }
        Ok(all)
    }
}
