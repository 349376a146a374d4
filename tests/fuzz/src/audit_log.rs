//! The reader of the API server's audit log.

use std::ops::ControlFlow;

use reeve_audit_log::{AuditLog, LoggedRequest};
use reeve_contract::Admits;
use serde_json::value::RawValue;

pub(crate) fn run(bytes: &[u8]) {
    let count = |copies| {
        let (files, mut requests) = (vec![("file".to_owned(), bytes.to_vec()); copies], 0);
        let read = AuditLog::of_contents(files).read(&[Admits::writes("*", ["*"])], |request| {
            check(&request);
            requests += 1;
            ControlFlow::Continue(())
        });
        match read {
            Ok(damage) => damage.iter().for_each(|damage| assert!(damage.to_string().starts_with("file"))),
            Err(error) => assert!(error.to_string().contains("file"), "it names no file: {error}"),
        }
        requests
    };
    assert_eq!(count(1), count(2), "a second copy of a file should add no request");
}

fn check(request: &LoggedRequest) {
    let is_json = |text: &String| serde_json::from_str::<&RawValue>(text).is_ok();
    request.time();
    assert!(request.questions().iter().flat_map(|(question, _)| &question.extra).all(is_json));
    for write in request.writes(true).into_iter().flatten() {
        assert!(write.sent.is_some() || write.admitted.is_some());
        for review in [write.sent, write.admitted].into_iter().flatten() {
            assert!([&review.object, &review.old_object, &review.extra].into_iter().flatten().all(is_json));
        }
    }
}
