//! Events as kube-apiserver 1.34 writes them, and files as they are rotated and passed around.

use std::{io::Write, ops::ControlFlow};

use flate2::{Compression, write::GzEncoder};
use reeve_audit_log::{AuditLog, Damage, Error, Gap, LoggedRequest, MAX_LINE_BYTES};
use reeve_contract::{Admits, Review};
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/shop/pods";

/// The last stage of request `number`, which is also its second. `more` replaces fields.
fn event(number: u32, verb: &str, uri: &str, code: u16, more: Value) -> Value {
    let time = format!("2027-01-01T10:{:02}:{:02}.000000Z", number / 60, number % 60);
    let mut parts = uri.split('?').next().unwrap().strip_prefix(PODS).unwrap_or_default().split('/').skip(1);
    let (name, subresource) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let mut event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse", "auditID": number.to_string(),
        "stage": "ResponseComplete", "requestURI": uri, "verb": verb,
        "user": {"username": "ann", "groups": ["dev", "system:authenticated"]},
        "objectRef": {"resource": "pods", "namespace": "shop", "apiVersion": "v1", "name": name, "subresource": subresource},
        "responseStatus": {"code": code}, "requestReceivedTimestamp": time, "stageTimestamp": time,
        "annotations": {"authorization.k8s.io/decision": "allow"},
    });
    more.as_object().unwrap().iter().for_each(|(key, value)| event[key] = value.clone());
    event
}

fn get(number: u32) -> Value {
    event(number, "get", &format!("{PODS}/web"), 200, json!({}))
}

fn at_stage(mut event: Value, stage: &str) -> Value {
    event["stage"] = stage.into();
    if stage == "RequestReceived" {
        let later = ["responseStatus", "annotations", "requestObject", "responseObject", "impersonatedUser"];
        event.as_object_mut().unwrap().retain(|key, _| !later.contains(&&**key));
    }
    event
}

fn pod(revision: u32, generation: u32) -> Value {
    let metadata = json!({"name": "web", "namespace": "shop", "resourceVersion": revision.to_string(), "generation": generation, "uid": "u"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": format!("at-{revision}")}})
}

fn lines(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read(files: Vec<Vec<u8>>) -> Result<(Vec<LoggedRequest>, Vec<Damage>), Error> {
    let log = AuditLog::of_contents(files.into_iter().enumerate().map(|(at, bytes)| (format!("file-{at}"), bytes)));
    let mut requests = Vec::new();
    let damage = log.read(&[Admits::writes("", ["pods"])], |request| {
        requests.push(request);
        ControlFlow::Continue(())
    })?;
    Ok((requests, damage))
}

/// The requests' ids, and what is said of the files.
fn summary(files: Vec<Vec<u8>>) -> (String, String) {
    let (requests, damage) = read(files).unwrap();
    let ids = Vec::from_iter(requests.iter().map(LoggedRequest::id)).join(" ");
    (ids, Vec::from_iter(damage.iter().map(Damage::to_string)).join("; "))
}

fn last(events: &[Value]) -> LoggedRequest {
    read(vec![lines(events)]).unwrap().0.pop().unwrap()
}

fn parse(text: &Option<String>) -> Value {
    text.as_deref().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn admitted(events: &[Value]) -> Result<Review, Gap> {
    Ok(last(events).writes(false)?.remove(0).admitted.unwrap())
}

#[test]
fn a_request_is_given_once_whatever_stages_it_has() {
    let stage = |number, stage| at_stage(get(number), stage);
    let events = [
        stage(1, "RequestReceived"),
        stage(2, "RequestReceived"),
        stage(1, "ResponseStarted"),
        stage(3, "RequestReceived"),
        get(2),
        stage(4, "Panic"),
        get(5),
        stage(5, "RequestReceived"),
        get(1),
    ];
    let (requests, _) = read(vec![lines(&events)]).unwrap();
    let found = Vec::from_iter(requests.iter().map(|request| (request.id(), request.gap_in_questions())));
    assert_eq!(found, [("1", None), ("2", None), ("4", None), ("5", None), ("3", Some(Gap::NoResponse))]);
}

#[test]
fn a_client_that_repeats_an_audit_id_hides_no_request() {
    let events = [1, 2].map(|number| event(number, "get", PODS, 200, json!({"auditID": "mine"})));
    assert_eq!(summary(vec![lines(&events)]).0, "mine mine");
}

#[test]
fn files_are_merged_by_time_and_may_overlap_or_be_compressed() {
    let first = lines(&[get(1), get(3), at_stage(get(4), "RequestReceived")]);
    let joined = [gzip(&lines(&[get(4)])), gzip(&lines(&[get(5)]))].concat();
    let files = vec![joined, lines(&[get(2), get(6)]), gzip(&first), Vec::new(), first];
    assert_eq!(summary(files), ("1 2 3 4 5 6".into(), String::new()));
}

#[test]
fn a_file_that_is_cut_off_anywhere_gives_its_whole_lines() {
    let whole = lines(&[get(1), get(2)]);
    let first_end = lines(&[get(1)]).len();
    for length in first_end + 1..whole.len() - 1 {
        let expected = ("1".into(), "file-0: its end is cut off or corrupt; all before that was read".into());
        assert_eq!(summary(vec![whole[..length].to_vec()]), expected, "{length}");
    }
    assert_eq!(summary(vec![whole[..whole.len() - 1].to_vec()]), ("1 2".into(), String::new()));

    let (compressed, mut most) = (gzip(&lines(&Vec::from_iter((0..40).map(get)))), 0);
    for length in 2..compressed.len() {
        let (requests, damage) = read(vec![compressed[..length].to_vec()]).unwrap();
        assert!(damage[0].is_cut_off && requests.len() >= most, "{length}");
        most = requests.len();
    }
    assert_eq!(most, 40);
}

#[test]
fn a_line_that_is_no_event_or_too_long_is_skipped_and_never_quoted() {
    let huge = format!("{{\"responseObject\":\"{}\"}}\n", "x".repeat(MAX_LINE_BYTES + 100_000));
    let parts = [&lines(&[get(1)])[..], b"I0101 hunter2\n\xff\n\n", huge.as_bytes(), b"{\"a\":1}\n", &lines(&[get(2)])];
    let (requests, damage) = read(vec![parts.concat()]).unwrap();
    assert_eq!((requests.len(), damage[0].malformed, damage[0].too_long), (2, 3, 1));
    assert_eq!(damage[0].to_string(), "file-0:2: this line and 3 more were skipped");
}

#[test]
fn a_stray_brace_hides_no_later_line() {
    let file = [&lines(&[get(1)])[..], b"{\n", &lines(&[get(2), get(3)])].concat();
    assert_eq!(summary(vec![file]), ("1 2 3".into(), "file-0:2: this line was skipped".into()));
}

#[test]
fn a_file_with_no_event_is_refused_by_name() {
    for text in ["2027-01-01T10:00:00Z AUDIT: id=\"1\" stage=\"RequestReceived\"\n", "{\"kind\":\"Pod\"}\n", "hunter2"]
    {
        let error = read(vec![lines(&[get(1)]), text.into()]).err().unwrap().to_string();
        assert!(error.starts_with("file-1 has no event"), "{error}");
    }
}

#[test]
fn batches_and_the_ways_that_tools_save_them_read_the_same() {
    let events = [get(1), get(2)];
    let list = json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events});
    let plain = String::from_utf8(lines(&events)).unwrap();
    let forms: [Vec<u8>; 7] = [
        format!("{list}\n").into(),
        format!("{list:#}").into(),
        format!("{:#}\n", json!(events)).into(),
        format!("{:#}\n{:#}\n", events[0], events[1]).into(),
        plain.replace('\n', "\r\n\r\n").into(),
        format!("\u{feff}{plain}").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (position, form) in forms.into_iter().enumerate() {
        assert_eq!(summary(vec![form]), ("1 2".into(), String::new()), "{position}");
    }
}

fn asked(event: Value) -> Vec<String> {
    let described = last(&[event]).questions().into_iter().map(|(it, was_allowed)| {
        let parts = [it.subject.user, it.verb, it.namespace, it.resource, it.subresource, it.name, it.path];
        let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
        format!("{} {was_allowed:?}", parts.join(" "))
    });
    described.collect()
}

#[test]
fn questions_are_those_that_the_authorizers_saw() {
    let named = json!({"objectRef": {"resource": "pods", "namespace": "shop", "name": "web", "apiVersion": "v1"}});
    assert_eq!(asked(event(1, "create", PODS, 201, named.clone())), ["ann create shop pods Some(true)"]);
    assert_eq!(asked(event(1, "create", "/api/v1/pods", 201, named)), ["ann create pods Some(true)"]);
    let applied = asked(event(1, "patch", &format!("{PODS}/web"), 201, json!({})));
    assert_eq!(applied, ["ann patch shop pods web Some(true)", "ann create shop pods web Some(true)"]);
    let forbidden = json!({"objectRef": null, "annotations": {"authorization.k8s.io/decision": "forbid"}});
    assert_eq!(asked(event(1, "get", "/logs/a%20b?x=1", 403, forbidden)), ["ann get /logs/a b Some(false)"]);
    for code in [401, 429] {
        assert_eq!(asked(event(1, "get", PODS, code, json!({"annotations": null}))), [""; 0]);
    }
    let listed = last(&[event(1, "list", &format!("{PODS}?labelSelector=a%3Db"), 200, json!({}))]).questions();
    let selector = json!({"requirements": [{"key": "a", "operator": "In", "values": ["b"]}]});
    assert_eq!(parse(&listed[0].0.extra), json!({"version": "v1", "labelSelector": selector}));
}

#[test]
fn an_impersonation_is_asked_about_and_then_acts_as_the_other_user() {
    let as_user = |user| event(1, "create", PODS, 201, json!({"impersonatedUser": user, "responseObject": pod(1, 1)}));
    let bob = as_user(json!({"username": "bob", "groups": ["ops", "system:authenticated"], "extra": {"k": ["v"]}}));
    let expected = [
        "ann impersonate users bob",
        "ann impersonate groups ops",
        "ann impersonate userextras k v",
        "bob create shop pods",
    ];
    assert_eq!(asked(bob.clone()), expected.map(|it| format!("{it} Some(true)")));
    assert_eq!(admitted(&[bob]).unwrap().subject.user, "bob");
    let groups = ["system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"];
    let account = asked(as_user(json!({"username": "system:serviceaccount:ci:job", "groups": groups})));
    assert_eq!((account.len(), &*account[0]), (2, "ann impersonate ci serviceaccounts job Some(true)"));

    let status =
        json!({"code": 403, "message": "users \"bob\" is forbidden: User \"ann\" cannot impersonate resource"});
    let refused = last(&[event(1, "create", PODS, 403, json!({"annotations": null, "responseStatus": status}))]);
    assert_eq!((refused.gap_in_questions(), refused.outline().is_some()), (Some(Gap::RefusedImpersonation), false));
}

#[test]
fn a_create_has_the_object_as_sent_and_as_admitted() {
    let sent = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "w"}});
    let bodies = json!({"requestObject": sent, "responseObject": pod(7, 1)});
    let request = last(&[event(1, "create", &format!("{PODS}?dryRun=All&fieldManager=m"), 201, bodies)]);
    let write = request.writes(true).unwrap().remove(0);
    let (sent, admitted) = (write.sent.unwrap(), write.admitted.unwrap());
    assert_eq!(parse(&sent.object)["metadata"], json!({"generateName": "w", "namespace": "shop"}));
    assert_eq!(
        parse(&admitted.object)["metadata"],
        json!({"name": "web", "namespace": "shop", "generation": 1, "uid": "u"})
    );
    assert_eq!((&*sent.target.name, &*admitted.target.name, &*admitted.target.kind.name), ("", "web", "Pod"));
    let extra = admitted.extras().unwrap();
    assert_eq!((extra.dry_run, &extra.options["fieldManager"]), (true, &json!("m")));
    assert!(request.writes(false).unwrap()[0].sent.is_none());
}

#[test]
fn what_the_level_leaves_out_is_named() {
    let web = &format!("{PODS}/web");
    let truncated = json!({"annotations": {"audit.k8s.io/truncated": "true"}});
    for (event, gap) in [
        (event(1, "create", PODS, 201, json!({})), Gap::NoObject),
        (event(1, "create", PODS, 201, truncated), Gap::Truncated),
        (at_stage(event(1, "patch", web, 200, json!({})), "RequestReceived"), Gap::NoResponse),
        (event(1, "patch", web, 201, json!({"requestObject": pod(1, 1)})), Gap::OnlyThePatch),
        (event(1, "patch", web, 200, json!({"requestObject": [], "responseObject": pod(1, 1)})), Gap::NoOldObject),
        (event(1, "update", web, 200, json!({"requestObject": pod(1, 1)})), Gap::NoOldObject),
        (
            event(1, "delete", web, 200, json!({"responseObject": {"apiVersion": "v1", "kind": "Status"}})),
            Gap::NoOldObject,
        ),
    ] {
        assert_eq!(last(std::slice::from_ref(&event)).writes(true).unwrap_err(), gap, "{event}");
    }
    let table =
        json!({"requestObject": pod(1, 1), "responseObject": {"apiVersion": "meta.k8s.io/v1", "kind": "Table"}});
    let write = last(&[event(1, "create", PODS, 201, table)]).writes(false).unwrap().remove(0);
    assert!(write.sent.is_some() && write.admitted.is_none());
    let applied = admitted(&[event(1, "patch", web, 201, json!({"responseObject": pod(1, 1)}))]).unwrap();
    assert_eq!((&*applied.operation, applied.old_object), ("CREATE", None));
}

#[test]
fn a_write_that_was_refused_before_the_webhooks_is_no_review() {
    for (code, reason, message, has_reached) in [
        (400, "BadRequest", "the object provided is unrecognized", false),
        (403, "Forbidden", "pods \"web\" is forbidden: violates PodSecurity", false),
        (404, "NotFound", "namespaces \"shop\" not found", false),
        (409, "Conflict", "the object has been modified", false),
        (422, "Invalid", "Pod \"web\" is invalid", false),
        (400, "", "admission webhook \"validate.reeve.dev\" denied the request: no", true),
        (403, "Forbidden", "pods \"web\" is forbidden: exceeded quota: q", true),
        (409, "AlreadyExists", "pods \"web\" already exists", true),
        (500, "InternalError", "failed calling webhook", true),
    ] {
        let status = json!({"responseStatus": {"code": code, "reason": reason, "message": message}});
        assert_eq!(last(&[event(1, "create", PODS, code, status)]).outline().is_some(), has_reached, "{message}");
    }
    let forbidden = json!({"annotations": {"authorization.k8s.io/decision": "forbid"}});
    assert!(last(&[event(1, "create", PODS, 403, forbidden)]).outline().is_none());
}

#[test]
fn the_old_object_is_the_last_state_that_the_log_shows_unless_it_has_missed_one() {
    let web = &format!("{PODS}/web");
    let answered = |number, verb, uri: &str, pod| event(number, verb, uri, 200, json!({"responseObject": pod}));
    let created = event(1, "create", PODS, 201, json!({"responseObject": pod(10, 1)}));
    let old_of = |between: &[Value], write: Value| {
        let review = admitted(&[std::slice::from_ref(&created), between, &[write]].concat());
        review.ok().map(|review| parse(&review.old_object)["spec"]["nodeName"].as_str().unwrap().to_owned())
    };
    let patched = answered(9, "patch", web, pod(20, 2));
    let put =
        |named| event(9, "update", web, 200, json!({"requestObject": pod(named, 1), "responseObject": pod(20, 2)}));
    let mut recreated = pod(20, 1);
    recreated["metadata"]["uid"] = "other".into();
    for (between, write, expected) in [
        (vec![], patched.clone(), Some("at-10")),
        (vec![answered(2, "update", &format!("{web}/status"), pod(11, 1))], patched.clone(), Some("at-11")),
        (
            vec![answered(2, "get", web, pod(12, 1)), answered(3, "get", web, pod(11, 1))],
            patched.clone(),
            Some("at-12"),
        ),
        (vec![answered(2, "patch", &format!("{web}?dryRun=All"), pod(11, 1))], patched.clone(), Some("at-10")),
        (vec![event(2, "patch", web, 422, json!({})), get(3)], patched.clone(), Some("at-10")),
        (vec![event(2, "patch", web, 200, json!({}))], patched.clone(), None),
        (vec![event(2, "create", &format!("{web}/binding"), 201, json!({}))], patched.clone(), None),
        (vec![], answered(9, "patch", web, pod(20, 3)), None),
        (vec![], answered(9, "patch", web, pod(9, 1)), None),
        (vec![], answered(9, "patch", web, recreated), None),
        (vec![], put(10), Some("at-10")),
        (vec![], put(11), None),
        (vec![], event(9, "delete", web, 200, json!({})), Some("at-10")),
    ] {
        assert_eq!(old_of(&between, write.clone()).as_deref(), expected, "{between:?} {write}");
    }
    assert_eq!(parse(&admitted(&[created, patched]).unwrap().object)["metadata"]["resourceVersion"], "10");
}

#[test]
fn a_delete_that_answers_with_its_objects_has_them_as_the_old_ones() {
    let mut marked = pod(5, 1);
    marked["metadata"]["deletionTimestamp"] = "2027-01-01T10:00:00Z".into();
    let bodies = json!({"requestObject": {"kind": "DeleteOptions", "dryRun": ["All"]}, "responseObject": marked});
    let review = admitted(&[event(1, "delete", &format!("{PODS}/web"), 200, bodies)]).unwrap();
    assert_eq!((parse(&review.old_object), &review.object), (pod(5, 1), &None));
    assert!(review.extras().unwrap().dry_run);

    let list = json!({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]});
    let writes =
        last(&[event(1, "deletecollection", PODS, 200, json!({"responseObject": list}))]).writes(true).unwrap();
    let targets = writes.into_iter().map(|write| write.admitted.unwrap().target);
    assert_eq!(Vec::from_iter(targets.map(|it| format!("{} {}", it.kind.name, it.name))), ["Pod a", "Pod b"]);
}

#[test]
fn a_subresource_has_the_object_that_admission_sees() {
    let exec = format!("{PODS}/web/exec?command=ls&command=-l&container=c&stdout=true&tty=false");
    let review = admitted(&[event(1, "get", &exec, 101, json!({}))]).unwrap();
    let options = json!({"apiVersion": "v1", "kind": "PodExecOptions", "command": ["ls", "-l"], "container": "c", "stdout": true});
    assert_eq!((&*review.operation, &*review.target.name, parse(&review.object)), ("CONNECT", "web", options));

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
    let bodies = json!({"requestObject": eviction, "responseObject": {"apiVersion": "v1", "kind": "Status"}});
    let request = last(&[event(1, "create", &format!("{PODS}/web/eviction"), 201, bodies)]);
    let review = request.writes(false).unwrap().remove(0).sent.unwrap();
    assert_eq!((&*review.target.kind.qualified(), &*review.subresource), ("Eviction.policy", "eviction"));
}
