//! Keeps shells out of some namespaces.

use reeve_sdk::prelude::*;

/// The fields are the settings under `config` in the plugin config.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    namespaces: Vec<String>,
    except_group: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self { namespaces: vec!["production".into()], except_group: "on-call".into() }
    }
}

impl Plugin for Policy {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new(env!("CARGO_PKG_VERSION")).authorizes(Authorizes::default()))
    }
}

impl Authorize for Policy {
    fn authorize(&self, _: &Context, question: &Question) -> Result<Verdict> {
        let Question { subject, resource, subresource, namespace, .. } = question;
        let opens_shell = resource == "pods" && (subresource == "exec" || subresource == "attach");
        let group = &self.except_group;
        if opens_shell && self.namespaces.contains(namespace) && !subject.groups.contains(group) {
            return Ok(Verdict::Deny(format!("only the group {group} may open a shell in {namespace}")));
        }
        Ok(Verdict::NoOpinion(String::new()))
    }
}

reeve_sdk::export!(Policy: authorize);

/// `cargo test` runs the plugin natively, for what is easier to say in Rust than in cases/.
#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use reeve_sdk::testing::World;

    use super::*;

    #[test]
    fn attaching_counts_as_a_shell() {
        let [resource, subresource, namespace] = ["pods", "attach", "shop"].map(String::from);
        let question = Question { resource, subresource, namespace, ..Question::default() };
        let mut world = World::<Policy>::new(json!({"namespaces": ["shop"]}));
        assert!(matches!(world.settle().authorize(&question, SystemTime::now()), Ok(Verdict::Deny(_))));
    }
}
