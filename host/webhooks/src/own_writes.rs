//! Tells the engine's own writes from everyone else's, so that a plugin need not react to what it has just written.

use std::{sync::Arc, time::Duration};

use reeve_sources::{FIELD_MANAGER, Kubernetes};
use tokio::{sync::OnceCell, time::timeout};

use crate::review::AdmissionReview;

const TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct OwnWrites {
    cluster: Option<Arc<Kubernetes>>,
    user: OnceCell<String>,
}

impl OwnWrites {
    pub(crate) fn new(cluster: Option<Arc<Kubernetes>>) -> Self {
        Self { cluster, user: OnceCell::new() }
    }

    /// Sets `own` in the review's `extra`. The user alone does not tell, since a person may share Reeve's kubeconfig.
    pub(crate) async fn mark(&self, admission: &mut AdmissionReview) {
        let is_candidate = admission.field_manager.as_deref() == Some(FIELD_MANAGER);
        let Some(cluster) = self.cluster.as_ref().filter(|_| is_candidate) else { return };
        let user = self.user.get_or_try_init(async || cluster.identity().await.map(|identity| identity.username));
        if let Ok(Ok(user)) = timeout(TIMEOUT, user).await
            && *user == admission.review.subject.user
            && let Some(extra) = &mut admission.review.extra
        {
            extra.insert_str(1, r#""own":true,"#);
        }
    }
}
