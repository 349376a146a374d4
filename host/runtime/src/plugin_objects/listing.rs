//! Follows the `Plugin` objects. What it publishes was always a whole list under one CRD that was not being deleted.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use futures::StreamExt;
use reeve_core::{Collection, Event, Failure};
use reeve_sources::{
    Kubernetes, Source,
    failure::unavailable,
    own_kinds::{PLUGIN, PLUGIN_CRD},
};
use tokio::{sync::watch, time::sleep};

use super::{PluginObject, crd};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Events that are at hand together share one look at the CRD.
const EVENTS_AT_ONCE: usize = 64;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Listing {
    /// The UID of the CRD. None until the first list.
    pub crd: Option<String>,
    /// Those of this installation, by name.
    pub objects: BTreeMap<String, Arc<PluginObject>>,
    /// Those that are labelled for another installation.
    pub others: Vec<Arc<PluginObject>>,
    /// Why they may be out of date.
    pub error: Option<String>,
}

impl Listing {
    pub(super) fn is_current(&self) -> bool {
        self.crd.is_some() && self.error.is_none()
    }
}

pub(super) async fn follow(cluster: Arc<Kubernetes>, installation: String, listing: watch::Sender<Listing>) {
    loop {
        let Err(failure) = follow_one_crd(&cluster, &installation, &listing).await;
        publish_error(&listing, Some(failure.message));
        sleep(RETRY_AFTER).await;
    }
}

async fn follow_one_crd(
    cluster: &Arc<Kubernetes>,
    installation: &str,
    listing: &watch::Sender<Listing>,
) -> Result<Infallible, Failure> {
    let crd = crd::install(cluster).await?;
    let all = Collection::of(PLUGIN).in_version("v1");
    let mut batches = cluster.clone().watch(all).ready_chunks(EVENTS_AT_ONCE);
    let mut objects = BTreeMap::new();
    let mut is_listed = false;
    while let Some(events) = batches.next().await {
        let (mut error, mut is_doubtful) = (listing.borrow().error.clone(), false);
        for event in events {
            let read = |object: &reeve_core::Object| Arc::new(PluginObject::new(&object.value()));
            match event {
                Event::Put(object) => {
                    is_doubtful |= objects.insert(object.name().name().to_owned(), read(&object)).is_none();
                }
                Event::Delete { name, .. } => {
                    objects.remove(name.name());
                    is_doubtful = true;
                }
                Event::Reset { objects: all, .. } => {
                    objects = all.iter().map(read).map(|object| (object.name.clone(), object)).collect();
                    (is_listed, is_doubtful, error) = (true, true, None);
                }
                Event::Lost(why) => error = Some(why),
                Event::Resumed => error = None,
                Event::Absent => return Err(unavailable(format!("the CRD {PLUGIN_CRD} is gone"))),
                Event::Together(_) | Event::Era(_) | Event::Partition(..) => {}
            }
        }
        // An object that went with its CRD was not meant to go, and a watch can run on into the next CRD.
        if is_doubtful && crd::uid(cluster).await? != crd {
            return Err(unavailable(format!("the CRD {PLUGIN_CRD} has been replaced")));
        }
        if is_listed {
            let mut objects = objects.clone();
            let others = objects.extract_if(.., |_, object| !object.is_for(installation)).map(|(_, it)| it).collect();
            listing.send_replace(Listing { crd: Some(crd.clone()), objects, others, error });
        } else {
            publish_error(listing, error);
        }
    }
    Err(unavailable("the watch has ended"))
}

fn publish_error(listing: &watch::Sender<Listing>, error: Option<String>) {
    listing.send_if_modified(|listing| std::mem::replace(&mut listing.error, error.clone()) != error);
}
