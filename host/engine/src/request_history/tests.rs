use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use reeve_contract::{Access, Description, KUBERNETES, Kind, Right, Subject};
use reeve_core::{Grant, Rights};
use serde_json::{Value, json};

use super::{sample::MAX_AGE, *};

const PASSWORD: &str = "correct-horse";
const PASSWORD_IN_BASE64: &str = "Y29ycmVjdC1ob3JzZQ==";

/// Makes the request with this number.
type Flood = fn(usize) -> MirroredRequest;

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

fn write(kind: &Kind, namespace: &str, name: &str, object: &Value) -> MirroredRequest {
    let resource = Resource { group: String::new(), version: "v1".into(), plural: kind.plural() };
    let subject = Subject { user: "ann".into(), groups: vec!["developers".into()] };
    MirroredRequest::Review(
        Phase::Validate,
        Review { subject, ..Review::create(kind.at(namespace, name), object) },
        resource,
    )
}

fn pod(namespace: &str, name: &str) -> MirroredRequest {
    write(&Kind::POD, namespace, name, &json!({"metadata": {"name": name}, "spec": {"hostname": "x".repeat(1000)}}))
}

fn question(user: &str, namespace: &str, name: &str) -> MirroredRequest {
    MirroredRequest::Question(Question {
        domain: KUBERNETES.into(),
        subject: Subject { user: user.into(), groups: Vec::new() },
        verb: "get".into(),
        resource: "pods".into(),
        namespace: namespace.into(),
        name: name.into(),
        ..Question::default()
    })
}

/// A name with no digits, so that each is another workload's.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).chain(['a']).collect()
}

fn key(request: MirroredRequest) -> String {
    fingerprint::of(&PastRequest::new(request, at(0), &SecretFields::default()))
}

fn has(sample: &Sample, request: &MirroredRequest) -> bool {
    sample.page("").requests.contains_key(&key(request.clone()))
}

fn offer(sampler: &RequestSampler, request: &MirroredRequest) {
    match request {
        MirroredRequest::Question(question) => sampler.offer_question(question),
        MirroredRequest::Review(phase, review, resource) => sampler.offer_review(*phase, review, resource),
    }
}

fn start(file: &Path, max_bytes: usize) -> RequestSampler {
    RequestSampler::start(SamplerOptions { file: file.into(), max_bytes }, SecretFields::default).unwrap()
}

fn history(sampler: &RequestSampler) -> RequestHistory {
    RequestHistory::of(sampler.page(""))
}

/// The pod of a CronJob, as the API server shows it.
fn run_of_a_job(minute: u32, ending: &str, uid: &str, time: &str, image: &str) -> MirroredRequest {
    let (job, volume) = (format!("backup-{minute}"), format!("kube-api-access-{ending}"));
    let name = format!("{job}-{ending}");
    let object = json!({
        "metadata": {
            "name": name, "generateName": format!("{job}-"), "uid": uid, "creationTimestamp": time,
            "resourceVersion": minute.to_string(), "managedFields": [{"time": time}],
            "labels": {"job-name": job, "controller-uid": uid}, "ownerReferences": [{"name": job, "uid": uid}],
        },
        "spec": {"containers": [{"image": image, "volumeMounts": [{"name": volume}]}], "volumes": [{"name": volume}]},
    });
    let MirroredRequest::Review(phase, review, resource) = write(&Kind::POD, "shop", &name, &object) else { panic!() };
    let extra = json!({"requestUid": ending, "extra": {"authentication.kubernetes.io/credential-id": [ending]}});
    MirroredRequest::Review(phase, Review { extra: Some(extra.to_string()), ..review }, resource)
}

#[test]
fn requests_that_differ_only_in_generated_names_uids_and_times_are_repeats() {
    let first =
        || run_of_a_job(29970000, "x2k8q", "5a0c2f1e-7b3d-4c58-9e61-0d4f8a2b6c97", "2027-01-01T10:00:00Z", "a:1");
    let next = |image| {
        run_of_a_job(29980080, "bn4zt", "c1e7a9d2-3f46-4b80-a5d3-92e6f0b4c718", "2027-01-08T10:00:00.5Z", image)
    };
    assert_eq!(key(first()), key(next("a:1")));
    assert_ne!(key(first()), key(next("a:2")));
    assert_eq!(key(question("ann", "shop", "web-x2k8q")), key(question("ann", "shop", "web-bn4zt")));

    let mut sample = Sample::new(1 << 20, at(0));
    sample.add_new(first(), at(1));
    sample.add_new(next("a:1"), at(2));
    let kept = Vec::from_iter(sample.requests().map(|it| (it.request.to_string(), it.count, it.first_time, it.time)));
    assert_eq!(kept, [(next("a:1").to_string(), 2, at(1), at(2))]);
}

#[test]
fn any_other_difference_makes_another_request() {
    let MirroredRequest::Review(phase, review, resource) = pod("shop", "web") else { panic!() };
    let with = |review| MirroredRequest::Review(phase, review, resource.clone());
    let all = [
        pod("shop", "web"),
        pod("shop", "web-x2k8q"),
        pod("shop", "web-bn4zt"),
        pod("bank", "web"),
        MirroredRequest::Review(Phase::Mutate, review.clone(), resource.clone()),
        with(Review { subject: Subject { groups: Vec::new(), ..review.subject.clone() }, ..review.clone() }),
        with(Review { subject: Subject { user: "bob".into(), ..review.subject.clone() }, ..review.clone() }),
        with(Review { old_object: review.object.clone(), ..review.clone() }),
        with(Review { extra: Some(r#"{"dryRun":true}"#.into()), ..review.clone() }),
        question("ann", "shop", "web"),
        question("ann", "shop", "web-admin"),
        question("ann", "shop", "web-0"),
    ];
    assert_eq!(std::collections::BTreeSet::from(all.clone().map(key)).len(), all.len());
}

#[test]
fn no_flood_pushes_out_a_rare_request_or_passes_the_limit() {
    const LIMIT: usize = 128 << 10;
    let rare = [pod("shop", "weekly"), question("ann", "shop", "weekly")];
    let floods: [(&str, Flood); 7] = [
        ("another namespace's writes", |number| pod("wild", &word(number))),
        ("one workload of its own", |number| pod("shop", &format!("web-{number}"))),
        ("another kind of its own", |number| write(&Kind::CONFIG_MAP, "shop", &word(number), &json!({}))),
        ("questions about every namespace", |number| question("mallory", &word(number), "")),
        ("questions about its namespace", |number| question("mallory", "shop", &word(number))),
        ("questions in others' names", |number| {
            question(&if number % 2 == 0 { word(number) } else { "ann".into() }, "wild", &word(number))
        }),
        ("kubelets", |number| question(&format!("system:node:{number}"), "", "")),
    ];
    for (what, flood) in floods {
        let mut sample = Sample::new(LIMIT, at(0));
        rare.iter().for_each(|request| sample.add_new(request.clone(), at(0)));
        for number in 0..500 {
            sample.add_new(flood(number), at(1 + number as u64));
            assert!(sample.requests().map(PastRequest::bytes).sum::<usize>() <= LIMIT, "{what}");
        }
        assert!(rare.iter().all(|request| has(&sample, request)), "{what}");
        assert!(sample.dropped > 0, "{what}");
        assert_eq!(sample.requests().map(|past| past.count).sum::<u64>() + sample.dropped, 502, "{what}");
    }
}

#[test]
fn a_request_that_was_made_once_outlasts_later_ones_that_are_made_often() {
    let (mut sample, rare) = (Sample::new(32 << 10, at(0)), pod("shop", "weekly"));
    sample.add_new(rare.clone(), at(0));
    for number in 0..100 {
        let once = PastRequest::new(pod("shop", &word(number)), at(1), &SecretFields::default());
        sample.add(PastRequest { count: 50, ..once });
    }
    assert!(has(&sample, &rare) && sample.dropped > 0);
}

#[test]
fn a_flood_leaves_room_in_the_queue_and_is_not_copied() {
    let floods: [Flood; 4] = [
        |_| pod("shop", "web"),
        |number| pod("wild", &word(number)),
        |number| question("mallory", &if number % 2 == 0 { word(number) } else { "shop".into() }, &word(number)),
        |number| question(&word(number), "wild", ""),
    ];
    for flood in floods {
        let (mut queue, mut copies) = (Queue::default(), 0);
        for request in (0..2000).map(flood) {
            queue.offer(&Groups::of(&request), 2000, || {
                copies += 1;
                request
            });
        }
        assert!(queue.bytes <= queue::CAPACITY / 2 + 2000 && copies + queue.dropped == 2000);
        let dropped = queue.dropped;
        for rare in [pod("shop", "weekly"), question("ann", "shop", "weekly")] {
            queue.offer(&Groups::of(&rare), 2000, || rare);
        }
        assert_eq!(queue.dropped, dropped);
    }
}

#[test]
fn a_request_that_is_too_large_is_counted_and_not_kept() {
    let directory = tempfile::tempdir().unwrap();
    let sampler = start(&directory.path().join("file"), 1 << 20);
    for bytes in [queue::MAX_REQUEST_BYTES, 128 << 10] {
        offer(&sampler, &write(&Kind::CONFIG_MAP, "shop", "large", &json!({"data": {"a": "x".repeat(bytes)}})));
    }
    let history = history(&sampler);
    assert_eq!((history.requests.len(), history.dropped), (0, 2));
}

#[test]
fn a_request_goes_when_it_has_not_been_made_for_over_two_weeks() {
    let mut sample = Sample::new(1 << 20, at(0));
    sample.add_new(pod("shop", "old"), at(0));
    sample.add_new(pod("shop", "new"), at(2));
    sample.expire(at(1) + MAX_AGE);
    assert!(!has(&sample, &pod("shop", "old")) && has(&sample, &pod("shop", "new")));
    assert_eq!(sample.since, at(1));
}

fn rights(kind: &Kind, verbs: &[Right]) -> Rights {
    let grant = json!({"objects": [{"kinds": [kind.qualified()], "verbs": ["read", "reveal"]}]});
    let grant: Grant = serde_json::from_value(grant).unwrap();
    Rights::new(&Description::new("1").uses(Access::to(kind, verbs.iter().copied())), &grant).unwrap()
}

#[test]
fn a_secret_is_kept_with_stand_ins_and_only_a_plugin_that_would_see_one_needs_the_value() {
    let fields = SecretFields::default();
    let past = |object: Value| PastRequest::new(write(&Kind::SECRET, "shop", "db", &object), at(0), &fields);
    let (blind, seeing) = (rights(&Kind::SECRET, &[Right::Read]), rights(&Kind::SECRET, &[Right::Read, Right::Reveal]));
    let echo = json!({"kubectl.kubernetes.io/last-applied-configuration": format!("{{{PASSWORD_IN_BASE64}}}")});
    let data = json!({"password": PASSWORD_IN_BASE64});
    let mut deep = json!(PASSWORD);
    (0..200).for_each(|_| deep = Value::Array(vec![deep.take()]));
    for (object, blind_needs_it) in [
        (json!({"metadata": {"annotations": echo}, "data": data}), false),
        (json!({"metadata": {"labels": {"copy": PASSWORD}}, "data": data}), true),
        (json!({"metadata": {"finalizers": [PASSWORD]}, "more": {PASSWORD: "key"}, "data": data}), true),
        (json!({"data": data, "deep": deep}), true),
    ] {
        let past = past(object);
        let json = serde_json::to_string(&past).unwrap();
        assert!(!json.contains(PASSWORD) && !json.contains(PASSWORD_IN_BASE64), "{json}");
        assert_eq!(past.needs_masked_value(&blind, &fields), blind_needs_it, "{json}");
        assert!(past.needs_masked_value(&seeing, &fields), "{json}");
    }
    assert!(!past(json!({"data": {}})).needs_masked_value(&seeing, &fields));
    let another_password = past(json!({"data": {"password": "b3RoZXItdmFsdWU="}}));
    assert_eq!(fingerprint::of(&past(json!({"data": data}))), fingerprint::of(&another_password));
}

#[test]
fn a_field_that_is_marked_later_is_masked_in_what_is_already_kept() {
    let (mut sample, mut fields) = (Sample::new(1 << 20, at(0)), SecretFields::default());
    sample.add_new(write(&Kind::CONFIG_MAP, "shop", "db", &json!({"data": {"url": PASSWORD}})), at(0));
    let shown = |sample: &Sample| serde_json::to_string(&sample.page("")).unwrap();
    assert!(shown(&sample).contains(PASSWORD));
    fields.mark(Kind::CONFIG_MAP, "/data/url");
    sample.mask(&fields);
    assert!(!shown(&sample).contains(PASSWORD) && shown(&sample).contains("stand-in-1"));
    // A backtest that does not know of the mark would show the stand-in to any plugin.
    let (past, blind) = (sample.requests().next().unwrap(), rights(&Kind::CONFIG_MAP, &[Right::Read]));
    assert!(past.needs_masked_value(&blind, &SecretFields::default()) && !past.needs_masked_value(&blind, &fields));
}

#[test]
fn pages_make_up_the_whole_and_replicas_add_up_their_repeats() {
    let large = |number| write(&Kind::CONFIG_MAP, "shop", &word(number), &json!({"a": "x".repeat(450 << 10)}));
    let (mut first, mut second) = (Sample::new(8 << 20, at(0)), Sample::new(8 << 20, at(5)));
    (0..11).for_each(|number| first.add_new(large(number), at(10 + number as u64)));
    second.add_new(large(0), at(100));
    second.count_dropped(3);
    let mut whole = first.page("");
    let rest = first.page(whole.next().unwrap());
    whole.append(rest);
    assert!(whole.next().is_none());

    let RequestHistory { requests, since, dropped } = RequestHistory::of([whole, second.page("")]);
    assert_eq!((requests.len(), since, dropped), (11, at(5), 3));
    assert_eq!((requests[10].count, requests[10].first_time, requests[10].time), (2, at(10), at(100)));
}

#[tokio::test]
async fn it_outlives_the_process_in_a_private_file_until_it_is_turned_off() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("requests.json");
    let first = start(&file, 1 << 20);
    first.save().await;
    assert!(!file.exists());
    offer(&first, &pod("shop", "weekly"));
    first.save().await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let second = start(&file, 1 << 20);
    offer(&second, &pod("shop", "weekly"));
    let (before, after) = (history(&first), history(&second));
    assert_eq!((after.requests.len(), after.requests[0].count), (1, 2));
    assert!(after.since <= before.since);

    let off = start(&file, 0);
    offer(&off, &pod("shop", "weekly"));
    assert!(off.page("").is_none() && !file.exists());
}

#[test]
fn a_damaged_or_newer_file_is_named_as_such_and_the_history_starts_anew() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("requests.json");
    for (content, why) in [(r#"{"version":1,"since":"x"#, "damaged"), (r#"{"version":2}"#, "version 2")] {
        fs::write(&file, content).unwrap();
        assert!(file::read(&file, 1 << 20).is_err_and(|error| error.to_string().contains(why)));
        let sampler = start(&file, 1 << 20);
        offer(&sampler, &pod("shop", "web"));
        assert_eq!(history(&sampler).requests.len(), 1);
    }
}

#[test]
fn version_1_of_the_file_has_these_bytes() {
    let secret = write(&Kind::SECRET, "shop", "db", &json!({"data": {"password": PASSWORD_IN_BASE64}}));
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("requests.json");
    let of_a_question = concat!(
        r#"{"request":{"question":{"domain":"kubernetes","subject":{"user":"ann","groups":[]},"verb":"get","group":"","#,
        r#""resource":"pods","subresource":"","namespace":"shop","name":"web","path":"","extra":null}},"#,
        r#""firstTime":"2027-01-15T08:00:01Z","time":"2027-01-15T08:00:01Z","count":1}"#,
    );
    let of_a_review = concat!(
        r#"{"request":{"review":["validate",{"domain":"kubernetes","subject":{"user":"ann","groups":["developers"]},"#,
        r#""operation":"CREATE","target":{"kind":{"source":"kubernetes","group":"","name":"Secret"},"namespace":"shop","#,
        r#""name":"db"},"subresource":"","object":"{\"data\":{\"password\":\"c3RhbmQtaW4tMQ==\"}}","oldObject":null,"#,
        r#""extra":null},{"group":"","version":"v1","plural":"secrets"}]},"firstTime":"2027-01-15T08:00:01Z","#,
        r#""time":"2027-01-15T08:00:01Z","count":1,"masked":["/object/data/password"]}"#,
    );
    for (request, json) in [(question("ann", "shop", "web"), of_a_question), (secret, of_a_review)] {
        let expected = format!(r#"{{"version":1,"since":"2027-01-15T08:00:00Z","dropped":0,"requests":[{json}]}}"#);
        let mut sample = Sample::new(1 << 20, at(0));
        sample.add_new(request, at(1));
        file::write(&file, &sample).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), expected);
        file::write(&file, &file::read(&file, 1 << 20).unwrap().unwrap()).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    }
}
