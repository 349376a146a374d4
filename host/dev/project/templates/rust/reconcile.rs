//! Gives each namespace that has a `team` label a ConfigMap that says whom to write to.

use reeve_sdk::prelude::*;

/// The fields are the settings under `config` in the plugin config.
#[derive(Deserialize)]
#[serde(default)]
struct Contacts {
    domain: String,
}

impl Default for Contacts {
    fn default() -> Self {
        Self { domain: "example.com".into() }
    }
}

impl Plugin for Contacts {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new(env!("CARGO_PKG_VERSION"))
            .uses(Access::watch(&Kind::NAMESPACE))
            .uses(Access::to(&Kind::CONFIG_MAP, [Right::Apply])))
    }
}

impl Observe for Contacts {
    /// Each namespace is a unit of work.
    fn observe(&self, namespace: &Object) -> Result<Observation> {
        Ok(Observation::default().unit(Unit::new(&namespace.reference.name)))
    }
}

impl Reconcile for Contacts {
    /// It runs again when what it read changes. What a complete answer no longer applies is deleted.
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        let namespace = cx.metadata(&Kind::NAMESPACE.named(&work.unit.key))?.unwrap_or_default();
        let Some(team) = namespace.labels.get("team") else { return Ok(Answer::complete()) };
        let body = json!({"data": {"email": format!("{team}@{}", self.domain)}});
        Ok(Answer::complete().action(Action::apply(Kind::CONFIG_MAP.at(&work.unit.key, "contact"), body)))
    }
}

reeve_sdk::export!(Contacts: observe, reconcile);

/// `cargo test` runs the plugin natively, for what is easier to say in Rust than in cases/.
#[cfg(test)]
mod tests {
    use reeve_sdk::testing::World;

    use super::*;

    #[test]
    fn a_config_map_that_someone_deletes_comes_back() {
        let mut world = World::<Contacts>::new(json!({}));
        world.put(&Kind::NAMESPACE.named("shop"), json!({"metadata": {"labels": {"team": "retail"}}})).settle();
        let contact = Kind::CONFIG_MAP.at("shop", "contact");
        assert_eq!(world.delete(&contact).settle().get(&contact)["data"]["email"], "retail@example.com");
    }
}
