//! Copies a field of each watched object to an etcd key, after its own version: `1:value`.

mod faults;

use std::hint::black_box;

use reeve_sdk::prelude::*;

/// Tests make other versions by changing the last byte of this in the built file.
static VERSION: [u8; 16] = *b"copier-version-1";
/// The version that also asks to read ConfigMaps.
const GREEDY: char = 'g';
/// The version whose `observe` traps.
const TRAPPING: char = 't';
/// The version whose `observe` traps on a masked value.
const PRYING: char = 'p';

fn version() -> char {
    black_box(&VERSION)[15].into()
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Copier {
    source: String,
    kind: String,
    /// A JSON pointer.
    field: String,
    /// The prefix of the copies. Each is named for the last part of its object's name.
    to: String,
    /// Asks to see the field, and marks it as secret.
    secret: bool,
    /// Injects a fault if the value names one.
    mischievous: bool,
    labels: String,
    /// With these declared, it copies `/data/value`.
    fields: Option<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
struct WithData {
    data: Data,
}

#[derive(Deserialize, Serialize)]
struct Data {
    value: Option<String>,
}

impl Default for Copier {
    fn default() -> Self {
        let (source, kind, field) = ("etcd".into(), "Key".into(), "/value".into());
        Self {
            source,
            kind,
            field,
            to: "/out/".into(),
            secret: false,
            mischievous: false,
            labels: String::new(),
            fields: None,
        }
    }
}

impl Copier {
    fn kind(&self) -> Kind {
        Kind::parse(&self.source, &self.kind)
    }
}

impl Plugin for Copier {
    fn describe(&self) -> Result<Description> {
        let mut description = Description::new(version());
        let mut input = Access::watch(&self.kind()).labels(&self.labels);
        input.fields.clone_from(&self.fields);
        if self.secret {
            input = input.secret_field(&self.field);
        }
        if self.kind() == Kind::KEY {
            input = input.and([Right::Apply]);
        } else {
            description = description.uses(Access::to(&Kind::KEY, [Right::Apply]));
        }
        if version() == GREEDY {
            description = description.uses(Access::read(&Kind::CONFIG_MAP).optional());
        }
        Ok(description.uses(input))
    }
}

impl Observe for Copier {
    fn observe(&self, object: &Object) -> Result<Observation> {
        if version() == TRAPPING || (version() == PRYING && object.body.contains("***")) {
            std::process::abort();
        }
        let ObjectRef { namespace, name, .. } = &object.reference;
        let key = name.rsplit('/').next().unwrap_or(name);
        Ok(Observation::default().unit(Unit::with(key, &(namespace, name))?))
    }
}

impl Reconcile for Copier {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        let (namespace, name): (String, String) = work.unit.parse()?;
        let target = self.kind().at(namespace, name);
        let body = match self.fields {
            Some(_) => json!(cx.get::<WithData>(&target)?),
            None => cx.get(&target)?.unwrap_or_default(),
        };
        let value = body.pointer(&self.field).and_then(Value::as_str).ok_or("it has no such field")?;
        log(Level::Info, &format!("copying {value}"));
        let copy = |name: &str| {
            let target = Kind::KEY.named(format!("{}{name}", self.to));
            Action::apply(target, json!({"value": format!("{}:{value}", version())}))
        };
        if self.mischievous
            && let Some(answer) = faults::inject(value, copy("unwanted"))
        {
            return Ok(answer);
        }
        Ok(Answer::complete().action(copy(&work.unit.key)))
    }
}

reeve_sdk::export!(Copier: observe, reconcile);
