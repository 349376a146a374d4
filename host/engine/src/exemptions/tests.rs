use async_trait::async_trait;
use futures::{StreamExt, channel::mpsc, stream::BoxStream};
use reeve_contract::{KUBERNETES, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Object, Write};
use reeve_sources::{Source, Sources, StaticSource, own_kinds::EXEMPTION};
use serde_json::{Value, json};

use super::*;

/// A cluster whose watches the test feeds.
#[derive(Default)]
struct Scripted(Mutex<BTreeMap<Kind, mpsc::UnboundedSender<Event>>>);

#[async_trait]
impl Source for Scripted {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        let (sender, events) = mpsc::unbounded();
        sender.unbounded_send(Event::Reset { objects: Vec::new(), revision: 0 }).unwrap();
        self.0.lock().insert(collection.kind, sender);
        events.boxed()
    }

    async fn get(&self, _: &ObjectRef, _: Option<&str>) -> Result<Option<Object>, Failure> {
        unreachable!("exemptions are only watched")
    }

    async fn write(&self, _: &Write) -> Result<Option<Object>, Failure> {
        unreachable!("exemptions are only watched")
    }
}

impl Scripted {
    async fn send(&self, kind: &Kind, event: Event) {
        self.0.lock()[kind].unbounded_send(event).unwrap();
        // The paused clock advances only once every task is idle.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    fn watches(&self) -> Vec<String> {
        self.0.lock().iter().filter(|(_, sender)| !sender.is_closed()).map(|(kind, _)| kind.qualified()).collect()
    }
}

fn exemption(name: &str, mut spec: Value) -> Object {
    spec["policies"] = json!(["p"]);
    Object::new(json!({"apiVersion": "reeve.dev/v1", "metadata": {"name": name}, "spec": spec})).unwrap()
}

async fn start(files: Vec<Object>) -> (Arc<Scripted>, Exemptions) {
    let cluster = Arc::new(Scripted::default());
    let files = files.into_iter().map(|object| (object.name().reference(&EXEMPTION), object)).collect();
    let mut sources = Sources::new();
    sources.insert(KUBERNETES.into(), cluster.clone());
    sources.insert("files".into(), Arc::new(StaticSource(files)));
    let exemptions = Exemptions::new(Arc::new(Hub::new(sources, Vec::new(), Duration::ZERO)));
    exemptions.start().await;
    (cluster, exemptions)
}

fn pod_in(namespace: &str) -> Review {
    Review::create(Kind::POD.at(namespace, "web"), &json!({}))
}

fn covering(exemptions: &Exemptions, namespace: &str) -> Option<String> {
    let coverage = exemptions.covering(&pod_in(namespace), &Resource::default(), Occasion::Request, unix_ms());
    coverage.exemption("p", "").map(ToString::to_string)
}

#[tokio::test(start_paused = true)]
async fn one_that_is_malformed_expired_or_unreadable_exempts_nothing_and_says_so() {
    let (cluster, exemptions) = start(vec![
        exemption("filed", json!({"match": {"namespaces": ["a"]}})),
        exemption("old", json!({"match": {"namespaces": ["b"]}, "notAfter": "2020-01-01T00:00:00Z"})),
    ])
    .await;
    assert_eq!(covering(&exemptions, "a").as_deref(), Some("filed"));
    cluster.send(&EXEMPTION, Event::Put(exemption("stored", json!({"match": {"namespaces": ["b"]}})))).await;
    assert_eq!(covering(&exemptions, "b").as_deref(), Some("stored"));

    cluster.send(&EXEMPTION, Event::Put(exemption("stored", json!({"match": {}})))).await;
    let expired = "the exemption old exempts nothing: it expired at 2020-01-01T00:00:00Z";
    assert_eq!(exemptions.problems(), [expired, "the exemption stored exempts nothing: spec.match: it is empty"]);
    assert_eq!(covering(&exemptions, "b"), None);

    let open_to_all = json!({"match": {"kinds": ["Pod"], "names": ["web"]}});
    cluster.send(&EXEMPTION, Event::Put(exemption("stored", open_to_all))).await;
    assert!(exemptions.problems()[1].contains("spec.match: any tenant can") && covering(&exemptions, "b").is_none());

    cluster.send(&EXEMPTION, Event::Put(exemption("stored", json!({"match": {"namespaces": ["b"]}})))).await;
    cluster.send(&EXEMPTION, Event::Lost("forbidden".into())).await;
    let unreadable = "the exemptions in kubernetes can't be read, so they exempt nothing: forbidden";
    assert_eq!(exemptions.problems(), [expired, unreadable]);
    assert_eq!([covering(&exemptions, "a"), covering(&exemptions, "b")], [Some("filed".into()), None]);
}

#[tokio::test(start_paused = true)]
async fn namespaces_are_watched_while_one_selects_them_and_a_request_waits_for_its_own() {
    let (cluster, exemptions) = start(Vec::new()).await;
    let by_label = exemption("x", json!({"match": {"namespaceSelector": {"matchLabels": {"env": "dev"}}}}));
    cluster.send(&EXEMPTION, Event::Put(by_label.clone())).await;
    assert_eq!(cluster.watches(), ["Namespace", "Exemption.reeve.dev"]);
    assert_eq!(exemptions.take_changed(), Changed::Everywhere);

    let review = pod_in("new");
    let request = async {
        exemptions.catch_up(&review).await;
        covering(&exemptions, "new")
    };
    let namespace = Object::new(json!({"metadata": {"name": "new", "labels": {"env": "dev"}}})).unwrap();
    let arrival = async { cluster.send(&Kind::NAMESPACE, Event::Put(namespace)).await };
    let (covered, ()) = tokio::join!(request, arrival);
    assert_eq!(covered.as_deref(), Some("x"));
    assert_eq!(exemptions.take_changed(), Changed::In(["new".into()].into()));
    assert!(exemptions.take_changed().is_empty());

    cluster.send(&EXEMPTION, Event::Delete { name: by_label.name().clone(), revision: 0 }).await;
    assert_eq!(cluster.watches(), ["Exemption.reeve.dev"]);
}

#[tokio::test(start_paused = true)]
async fn status_has_the_last_use_and_the_objects_that_rely_on_each() {
    let scope = json!({"match": {"namespaces": ["a"]}});
    let (_cluster, exemptions) = start(vec![exemption("idle", scope.clone()), exemption("used", scope)]).await;
    let shown = || Vec::from_iter(exemptions.status().into_iter().map(|it| (it.objects, it.last_used)));
    assert_eq!(shown(), [(None, None), (None, None)]);

    exemptions.note_use(&"used".into(), 1_800_000_000_500);
    exemptions.set_reliance(Some([("used".into(), 3)].into()));
    assert_eq!(shown(), [(Some(0), None), (Some(3), Some("2027-01-15T08:00:00Z".into()))]);
}
