//! `parseServiceAccount`.

use reeve_cel::{
    Declarations, Value,
    library::{Arguments, returns},
};
use serde_json::json;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.object("user.ServiceAccount", &[("Name", "string"), ("Namespace", "string")]);
    declarations.function("parseServiceAccount(string) -> user.ServiceAccount", |it| {
        let account = it.text(0)?.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let (namespace, name) = account.unwrap_or_default();
        returns::<Value>(&json!({"Name": name, "Namespace": namespace}))
    });
}
