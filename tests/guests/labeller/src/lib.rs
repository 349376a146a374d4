//! Takes the steps in its settings, each if the object has some label. Its messages name the labels that it saw.

use std::collections::BTreeMap;

use reeve_sdk::{Policy, PolicyAction, prelude::*};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Labeller {
    admits: Vec<Admits>,
    #[serde(default)]
    uses: Vec<Access>,
    steps: Vec<Step>,
    /// A ConfigMap in the object's namespace. An object whose name is one of its keys is left alone.
    allow_list: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    /// A label, `!` and a label, or nothing for always.
    when: String,
    /// `+LABEL`, `-LABEL`, `deny`, `warn`, `audit` or `fail`.
    does: String,
    /// Empty for the plugin itself.
    policy: String,
    /// Starts its message.
    mark: String,
}

impl Plugin for Labeller {
    fn describe(&self) -> Result<Description> {
        let mut description = Description::new("1");
        description.objects.clone_from(&self.uses);
        description.admits.clone_from(&self.admits);
        Ok(description)
    }
}

impl Labeller {
    fn is_allowed(&self, cx: &Context, target: &ObjectRef) -> Result<bool> {
        let Some(name) = &self.allow_list else { return Ok(false) };
        let list = cx.get::<Value>(&Kind::CONFIG_MAP.at(&target.namespace, name))?;
        Ok(list.is_some_and(|list| list["data"].get(&target.name).is_some()))
    }
}

impl Admit for Labeller {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let mut ruling = Ruling::allow();
        if self.is_allowed(cx, &review.target)? {
            return Ok(ruling);
        }
        let object: Value = review.parse()?.unwrap_or_default();
        let given = BTreeMap::from_iter(object["metadata"]["labels"].as_object().cloned().unwrap_or_default());
        let mut labels = given.clone();
        for Step { when, does, policy, mark } in &self.steps {
            let is_due = match when.strip_prefix('!') {
                Some(label) => !labels.contains_key(label),
                None => when.is_empty() || labels.contains_key(when),
            };
            let message = format!("<{mark} {does} saw {}>", Vec::from_iter(given.keys().map(String::as_str)).join(","));
            match does.as_str() {
                _ if !is_due => {}
                "fail" => return Err("as ordered".into()),
                "deny" if policy.is_empty() => ruling.denial = Some(message),
                "warn" if policy.is_empty() => ruling.warnings.push(message),
                "deny" => cx.report(Policy::new(policy).rule("labels").fail(PolicyAction::Deny, message)),
                "warn" => cx.report(Policy::new(policy).rule("labels").fail(PolicyAction::Warn, message)),
                "audit" => cx.report(Policy::new(policy).rule("labels").fail(PolicyAction::Audit, message)),
                _ => match does.split_at_checked(1) {
                    Some(("+", label)) => _ = labels.insert(label.into(), "yes".into()),
                    Some(("-", label)) => _ = labels.remove(label),
                    _ => return Err(format!("it can't do {does}").into()),
                },
            }
        }
        if labels != given {
            ruling.patch.push(json!({"op": "add", "path": "/metadata/labels", "value": labels}));
        }
        Ok(ruling)
    }
}

reeve_sdk::export!(Labeller: admit);
