//! How commands reach the replicas in a cluster, with nothing but a kubeconfig. The other end is [`crate::remote`].

mod any_replica;
mod connection;
mod error;
mod pod;
mod recorder;
mod replicas;
mod requests;
mod search;

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use reeve_engine::{CallHistory, Denial, DenialQuery, Differences, RecordRequest};
use reeve_sources::Kubernetes;
use serde::de::DeserializeOwned;

use self::{
    connection::{ANSWER_TIMEOUT, Connector, within},
    pod::Pod,
};
pub use self::{
    error::Error,
    recorder::{Recorder, RecorderEvent, Recording},
    replicas::{Mismatch, Replica, Replicas, Variant, short_digest},
    search::Search,
};
use crate::{
    AdminRequest, Status,
    remote::{Accounts, Role, Subscription},
};

#[derive(Clone)]
pub struct Installation {
    connector: Arc<Connector>,
    /// There is at least one.
    pods: Vec<Pod>,
}

impl Installation {
    pub async fn find(cluster: Kubernetes, search: &Search) -> Result<Self, Error> {
        let (accounts, pods) = search.run(&cluster).await?;
        Ok(Self { connector: Connector::new(cluster, accounts).into(), pods })
    }

    /// Looks for its pods again.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        (_, self.pods) = Search::of(self.accounts()).run(self.cluster()).await?;
        Ok(())
    }

    pub fn accounts(&self) -> &Accounts {
        &self.connector.accounts
    }

    pub fn cluster(&self) -> &Kubernetes {
        &self.connector.cluster
    }

    pub fn shared_cluster(&self) -> Arc<Kubernetes> {
        self.connector.cluster.clone()
    }

    /// The ConfigMaps that hold plugins' files. If two have a file of the same name, the first wins.
    pub fn plugin_config_maps(&self) -> Vec<String> {
        self.pods.iter().find(|pod| !pod.is_terminating()).map(Pod::plugin_config_maps).unwrap_or_default()
    }

    /// Asks every replica for its status.
    pub async fn replicas(&self) -> Result<Replicas, Error> {
        self.connector.assume(Role::Viewer).await?;
        let mut answers = join_all(self.pods.iter().map(|pod| self.connector.status(pod))).await;
        // No replica is to blame if the user may not forward ports.
        if answers.iter().all(|answer| answer.as_ref().is_err_and(Error::is_forbidden)) {
            answers.pop().transpose()?;
        }
        let replica = |(pod, answer): (&Pod, Result<Status, Error>)| Replica {
            name: pod.name().to_owned(),
            node: pod.node().map(str::to_owned),
            terminating: pod.is_terminating(),
            error: answer.as_ref().err().map(Error::to_string),
            status: answer.ok(),
        };
        Ok(Replicas(self.pods.iter().zip(answers).map(replica).collect()))
    }

    pub(crate) fn answering(&self, replicas: &Replicas) -> Self {
        let has_answered = |pod: &&Pod| replicas.0.iter().any(|it| it.name == pod.name() && it.status.is_some());
        let pods = Vec::from_iter(self.pods.iter().filter(has_answered).cloned());
        if pods.is_empty() { self.clone() } else { Self { connector: self.connector.clone(), pods } }
    }

    pub(crate) async fn calls(&self) -> Result<(Option<CallHistory>, Vec<Error>), Error> {
        self.connector.assume(Role::Viewer).await?;
        let ask = |pod| within(ANSWER_TIMEOUT, self.connector.ask::<CallHistory>(pod, &AdminRequest::Calls));
        let (mut sum, mut errors) = (None::<CallHistory>, Vec::new());
        for (pod, reply) in self.pods.iter().zip(join_all(self.pods.iter().map(ask)).await) {
            match (reply, &mut sum) {
                (Ok(more), Some(sum)) => sum.add(&more),
                (Ok(first), None) => sum = Some(first),
                (Err(_), _) if pod.is_terminating() => {}
                (Err(error), _) => errors.push(error.at(pod.name())),
            }
        }
        Ok((sum, errors))
    }

    pub async fn ask_leader<T: DeserializeOwned>(&self, request: &AdminRequest) -> Result<T, Error> {
        self.connector.assume(Role::needed_for(request)).await?;
        let leader = self.leader().await?;
        self.connector.ask(leader, request).await.map_err(|error| error.at(leader.name()))
    }

    /// Examples from each replica that has answered, since each sees other requests, and why any now gave none.
    pub async fn differences(&self, replicas: &Replicas) -> (Vec<Differences>, Vec<Error>) {
        if let Err(error) = self.connector.assume(Role::Operator).await {
            return (Vec::new(), vec![error]);
        }
        let (mut all, mut errors) = (Vec::<Differences>::new(), Vec::new());
        for (name, _) in replicas.answering() {
            let Some(pod) = self.pods.iter().find(|pod| pod.name() == name) else { continue };
            let asked = self.connector.ask::<Vec<Differences>>(pod, &AdminRequest::Differences).await;
            for more in asked.map_err(|error| errors.push(error.at(name))).unwrap_or_default() {
                match all.iter_mut().find(|known| known.plugin == more.plugin) {
                    // The actions are the leader's, which comes first.
                    Some(known) => known.verdicts.extend(more.verdicts),
                    None => all.push(more),
                }
            }
        }
        (all, errors)
    }

    /// Those of all replicas, oldest first, and why any replica gave none. By replica, `seen` has the time of the last
    /// one that it has already given.
    pub async fn denials(
        &self,
        query: &DenialQuery,
        seen: &BTreeMap<String, SystemTime>,
    ) -> Result<(Vec<Denial>, Vec<Error>), Error> {
        self.connector.assume(Role::Viewer).await?;
        let ask = async |pod: &Pod| {
            let request = AdminRequest::Denials(DenialQuery { after: seen.get(pod.name()).copied(), ..query.clone() });
            within(ANSWER_TIMEOUT, self.connector.ask::<Vec<Denial>>(pod, &request)).await
        };
        let (mut all, mut errors) = (Vec::new(), Vec::new());
        for (pod, reply) in self.pods.iter().zip(join_all(self.pods.iter().map(ask)).await) {
            let with_replica = |denial| Denial { replica: Some(pod.name().to_owned()), ..denial };
            match reply {
                Ok(more) => all.extend(more.into_iter().map(with_replica)),
                // It is expected to stop answering.
                Err(_) if pod.is_terminating() => {}
                Err(error) => errors.push(error.at(pod.name())),
            }
        }
        all.sort_by_key(|denial| denial.time);
        Ok((all, errors))
    }

    /// Has every replica record a plugin's next calls. It fails if none does.
    pub async fn record(&self, plugin: &str, wanted: RecordRequest) -> Result<Recorder, Error> {
        self.connector.assume(Role::Operator).await?;
        Recorder::start(self.connector.clone(), &self.pods, Subscription { plugin: plugin.to_owned(), wanted }).await
    }

    /// The newest recordings that the replicas have made already, oldest first, and why any replica gave none.
    pub async fn saved_recordings(
        &self,
        plugin: &str,
        wanted: RecordRequest,
    ) -> Result<(Vec<Recording>, Vec<Error>), Error> {
        self.connector.assume(Role::Operator).await?;
        let wanted = Subscription { plugin: plugin.to_owned(), wanted };
        let replies = join_all(self.pods.iter().map(|pod| recorder::saved(&self.connector, pod, &wanted))).await;
        let (mut recordings, mut errors) = (Vec::new(), Vec::new());
        for (pod, reply) in self.pods.iter().zip(replies) {
            match reply {
                Ok(more) => recordings.extend(more),
                Err(error) => errors.push(error.at(pod.name())),
            }
        }
        recordings.sort_by(|a, b| a.file.cmp(&b.file));
        Ok((recordings.split_off(recordings.len().saturating_sub(wanted.wanted.count)), errors))
    }

    /// The first to say that it leads, so that a replica which hangs delays nothing.
    async fn leader(&self) -> Result<&Pod, Error> {
        self.connector.assume(Role::Viewer).await?;
        let ask = async |pod| (pod, self.connector.status(pod).await);
        let mut answers: FuturesUnordered<_> = self.pods.iter().map(ask).collect();
        let mut others = Vec::new();
        while let Some((pod, answer)) = answers.next().await {
            match answer {
                Ok(status) if status.engine.leader => return Ok(pod),
                Ok(_) => others.push(format!("{} follows", pod.name())),
                Err(error) => others.push(error.at(pod.name()).to_string()),
            }
        }
        others.sort();
        Err(Error::NoLeader(others))
    }
}
