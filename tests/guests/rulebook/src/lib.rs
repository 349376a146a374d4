//! Runs each ConfigMap whose name starts with `policy-`, as a plugin for a policy language would.

#[cfg(test)]
mod tests;

use std::{cell::RefCell, collections::BTreeMap, hint::black_box};

use reeve_sdk::{
    Changes, Extends, Extension, KUBERNETES, Policy, PolicyAction, PolicyResult, Prepare, isolate, prelude::*,
};

const POLICIES: &str = "policies";

/// The `data` of a policy's ConfigMap.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    /// The kind that it judges.
    kind: String,
    does: String,
    /// It passes each object whose name does not start with this.
    when: String,
    on_failure: PolicyAction,
    /// A further kind to have observed.
    watches: Option<String>,
    /// The same, with nothing waiting for its first list.
    watches_lazily: Option<String>,
    /// A kind of which to keep one object.
    generates: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rulebook {
    #[serde(skip)]
    prepared: RefCell<Prepared>,
}

#[derive(Default)]
struct Prepared {
    policies: BTreeMap<String, Source>,
    /// How many policies this instance has compiled.
    compiled: usize,
    /// The label `host` of each object that a `unique` policy judges.
    hosts: BTreeMap<ObjectRef, String>,
}

impl Source {
    fn kind(&self) -> Kind {
        Kind::parse(KUBERNETES, &self.kind)
    }

    fn compile(&self) -> Result<(), &str> {
        match self.does.as_str() {
            "gibberish" => Err("does: it makes no sense"),
            "crash-the-compiler" => panic!("as ordered"),
            _ => Ok(()),
        }
    }
}

impl Prepared {
    /// Returns how many objects it had to parse.
    fn catch_up(&mut self, cx: &Context, kind: &Kind) -> Result<usize> {
        let Changes { reset, changed, removed } = cx.changes(kind)?;
        self.hosts.retain(|target, _| !(reset && target.kind == *kind || removed.contains(target)));
        for object in &changed {
            self.hosts.insert(object.reference.clone(), host_of(&object.parse()?));
        }
        Ok(changed.len())
    }

    fn evaluate(&mut self, cx: &Context, policy: Policy, source: &Source, review: &Review) -> Result<Option<Value>> {
        let object: Value = review.parse()?.unwrap_or_default();
        let does = if review.target.name.starts_with(&source.when) { &source.does } else { "pass" };
        cx.report(match does {
            "deny" => policy.fail(PolicyAction::Deny, "as ordered"),
            "warn" => policy.fail(PolicyAction::Warn, "as ordered"),
            "audit" => policy.fail(PolicyAction::Audit, "as ordered"),
            "quote" => {
                let data = object["data"].to_string();
                let (reason, category) = (data.clone(), data.clone());
                let audit_annotations = [(data.clone(), data.clone())].into();
                PolicyResult {
                    reason,
                    category,
                    audit_annotations,
                    ..policy.rule(&data).fail(PolicyAction::Deny, &data)
                }
            }
            "count" => policy.fail(PolicyAction::Warn, format!("compiled {}", self.compiled)),
            "gibberish" | "crash-the-compiler" => policy.error("it does not compile"),
            "label" => {
                return Ok(Some(json!({"op": "add", "path": "/metadata/labels", "value": {policy.name: "yes"}})));
            }
            "unique" | "unique-by-index" => {
                let (parsed, host) = (self.catch_up(cx, &source.kind())?, host_of(&object));
                match self.hosts.iter().find(|(other, its_host)| **its_host == host && **other != review.target) {
                    Some((other, _)) => policy.fail(PolicyAction::Deny, format!("{other} has it; parsed {parsed}")),
                    None => policy.pass(),
                }
            }
            "shrug" => {
                drop(cx.get::<Value>(&Kind::SECRET.at("default", "unreadable")));
                policy.pass()
            }
            "flood" => {
                (0..100).for_each(|_| cx.report(policy.fail(PolicyAction::Audit, "no ".repeat(1000))));
                policy.fail(PolicyAction::Deny, "at last")
            }
            "misreport" => PolicyResult { code: Some(200), ..policy.pass() },
            "trap" => panic!("as ordered"),
            "spin" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
            },
            _ => policy.pass(),
        });
        Ok(None)
    }
}

fn host_of(object: &Value) -> String {
    object["metadata"]["labels"]["host"].as_str().unwrap_or_default().into()
}

fn stored(cx: &Context) -> Result<Vec<(String, Source)>> {
    Ok(cx.lookup(POLICIES)?)
}

impl Plugin for Rulebook {
    fn describe(&self) -> Result<Description> {
        let policies = |source| Access::watch(&Kind::CONFIG_MAP.in_source(source)).prefixes(["policy-"]).optional();
        Ok(Description::new("1").uses(policies(KUBERNETES)).uses(policies("files")).extends_admits().extends_objects())
    }
}

impl Observe for Rulebook {
    fn observe(&self, object: &Object) -> Result<Observation> {
        let name = object.reference.name.trim_start_matches("policy-");
        if !object.reference.kind.is(&Kind::CONFIG_MAP) {
            // Each object of a watched kind stands for a policy, as a constraint does.
            let source = Source { kind: "Service".into(), does: "deny".into(), when: name.into(), ..Source::default() };
            return Ok(Observation::default().entry(POLICIES, &(name, source))?);
        }
        let source = Source::deserialize(&object.parse::<Value>()?["data"])?;
        let mut observation = Observation::default().entry(POLICIES, &(name, &source))?;
        observation.units.extend(source.generates.as_ref().map(|kind| Unit::with(name, kind)).transpose()?);
        Ok(match isolate(Policy::new(name), || source.compile()) {
            Ok(Ok(())) => observation.usable(),
            Ok(Err(why)) => observation.problem(why),
            Err(failure) => observation.problem(failure.to_string()),
        })
    }
}

impl Extends for Rulebook {
    fn extend(&self, cx: &Context) -> Result<Extension> {
        let mut extension = Extension::default();
        let parse = |kind: &String| Kind::parse(KUBERNETES, kind);
        for (name, source) in stored(cx)? {
            let kind = source.kind();
            extension.admits.extend(Admits::for_kind(&kind.group, &kind.name));
            extension.objects.extend(source.watches.iter().map(|kind| Access::watch(&parse(kind))));
            extension.objects.extend(source.watches_lazily.iter().map(|kind| Access::watch(&parse(kind)).lazy()));
            extension.objects.extend(source.generates.iter().map(|kind| Access::to(&parse(kind), [Right::Apply])));
            extension = match source.does.as_str() {
                "unique" => extension.uses(Access::read(&kind)),
                "quote" => extension.uses(Access::to(&kind, [Right::Reveal])),
                "unique-by-index" => extension.uses(Access::watch(&kind).isolated()),
                "label" => extension.uses(Access::to(&kind, [Right::Mutate])),
                "complain" => extension.problem(Kind::CONFIG_MAP.at("default", format!("policy-{name}")), "as ordered"),
                "break-extend" => return Err("as ordered in `extend`".into()),
                _ => extension,
            };
        }
        Ok(extension)
    }
}

impl Prepare for Rulebook {
    fn prepare(&self, cx: &Context) -> Result<()> {
        let prepared = &mut *self.prepared.borrow_mut();
        let known = std::mem::replace(&mut prepared.policies, stored(cx)?.into_iter().collect());
        for (name, source) in prepared.policies.clone() {
            prepared.compiled += usize::from(known.get(&name) != Some(&source));
            match source.does.as_str() {
                "unique" => drop(prepared.catch_up(cx, &source.kind())),
                "break-prepare" => return Err("as ordered in `prepare`".into()),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Admit for Rulebook {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let (prepared, mut ruling) = (&mut *self.prepared.borrow_mut(), Ruling::allow());
        let is_for_it = |source: &Source| source.kind == "*" || source.kind() == review.target.kind;
        for (name, source) in prepared.policies.clone().iter().filter(|(_, source)| is_for_it(source)) {
            let policy = Policy::new(name).on_failure(source.on_failure);
            if let Ok(patch) = isolate(policy, || prepared.evaluate(cx, policy, source, review)) {
                ruling.patch.extend(patch?);
            }
        }
        Ok(ruling)
    }
}

impl Reconcile for Rulebook {
    fn reconcile(&self, _: &Context, work: &Work) -> Result<Answer> {
        let target = Kind::parse(KUBERNETES, &work.unit.parse::<String>()?).at("default", &work.unit.key);
        Ok(Answer::complete().action(Action::apply(target, json!({}))))
    }
}

reeve_sdk::export!(Rulebook: observe, extend, prepare, admit, reconcile);
