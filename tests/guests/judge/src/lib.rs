//! Authorizes and admits as it is told: by its setting `does`, or with none by the name of the user.

use std::hint::black_box;

use reeve_sdk::{PolicyResult, prelude::*};

/// Tests make other versions by changing the last byte of this in the built file.
static VERSION: [u8; 15] = *b"judge-version-1";
const STAMPS: &str = "stamps";

#[derive(Deserialize)]
#[serde(default)]
struct Judge {
    does: Option<String>,
    /// Tells apart the settings of one version.
    mark: String,
    /// What `patch` returns.
    patch: Vec<Value>,
    /// What `admit` reports, whatever else it does.
    results: Vec<PolicyResult>,
    // These three are its description.
    uses: Vec<Access>,
    authorizes: Authorizes,
    admits: Vec<Admits>,
}

impl Default for Judge {
    fn default() -> Self {
        Self {
            does: None,
            mark: String::new(),
            patch: Vec::new(),
            results: Vec::new(),
            uses: Vec::new(),
            authorizes: Authorizes::default(),
            admits: vec![Admits::writes("", ["configmaps", "secrets"]).operations(["CREATE", "UPDATE", "DELETE"])],
        }
    }
}

impl Judge {
    fn stamp(&self) -> String {
        format!("{}{}", char::from(black_box(&VERSION)[14]), self.mark)
    }

    /// `shown` is all that the hook was given.
    fn rule(&self, cx: &Context, command: &str, shown: &Value) -> Result<Verdict> {
        // So that many accounts can give one command, as `spin-1` or `system:serviceaccount:wild:spin-2`.
        let command = command.rsplit(':').next().and_then(|name| name.split('-').next()).unwrap_or_default();
        Ok(match command {
            "allow" => Verdict::Allow("as ordered".into()),
            "deny" => Verdict::Deny("as ordered".into()),
            "rant" => Verdict::Deny("no ".repeat(1 << 18)),
            "trap" => std::process::abort(),
            "spin" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
            },
            "fail" => return Err(format!("it choked on {shown}").into()),
            "quote" => {
                log(Level::Warn, &format!("it saw {shown}"));
                Verdict::Deny(shown.to_string())
            }
            "shrug" => {
                drop(cx.get::<Value>(&Kind::SECRET.at("default", "unreadable")));
                Verdict::Allow("whatever it read".into())
            }
            "count" => {
                let stamps = cx.lookup::<String>(STAMPS).unwrap_or_default();
                let own = stamps.iter().filter(|stamp| **stamp == self.stamp()).count();
                Verdict::Allow(format!("{} made {own} of {}", self.stamp(), stamps.len()))
            }
            _ => Verdict::NoOpinion(String::new()),
        })
    }
}

impl Plugin for Judge {
    fn describe(&self) -> Result<Description> {
        let mut description = Description::new(self.stamp()).authorizes(self.authorizes.clone());
        description.objects.clone_from(&self.uses);
        description.admits.clone_from(&self.admits);
        Ok(description)
    }
}

impl Observe for Judge {
    fn observe(&self, object: &Object) -> Result<Observation> {
        let body: Value = object.parse()?;
        if body["value"] == "poison" || body["data"]["text"] == "poison" {
            return Err("it is poisoned".into());
        }
        Ok(Observation::default().entry(STAMPS, &self.stamp())?)
    }
}

impl Authorize for Judge {
    fn authorize(&self, cx: &Context, question: &Question) -> Result<Verdict> {
        let Question { subject, verb, group, resource, subresource, namespace, name, path, .. } = question;
        let shown = json!([subject.groups, verb, group, resource, subresource, namespace, name, path]);
        self.rule(cx, self.does.as_ref().unwrap_or(&subject.user), &shown)
    }
}

impl Admit for Judge {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let (object, old): (Option<Value>, Option<Value>) = (review.parse()?, review.parse_old()?);
        let shown = json!({"operation": review.operation, "name": review.target.name, "object": object, "old": old});
        let text_at = |path| shown.pointer(path).and_then(Value::as_str).unwrap_or_default();
        self.results.iter().for_each(|result| cx.report(result.clone()));
        Ok(match self.does.as_ref().unwrap_or(&review.subject.user).as_str() {
            "extra" => Ruling::allow().warn(review.extra.clone().unwrap_or_default()),
            "warn" => Ruling::allow().warn(text_at("/object/data/text")),
            "patch" => Ruling { patch: self.patch.clone(), ..Ruling::allow() },
            "sign" => {
                let signed = format!("{}{}", text_at("/object/data/text"), self.mark);
                Ruling::allow().patch(json!({"op": "add", "path": "/data/text", "value": signed}))
            }
            "stray" => {
                Ruling::allow().patch(json!({"op": "remove", "path": format!("/{}", text_at("/object/data/text"))}))
            }
            command => match self.rule(cx, command, &shown)? {
                Verdict::Deny(reason) => Ruling::deny(reason),
                Verdict::Allow(_) | Verdict::NoOpinion(_) => Ruling::allow(),
            },
        })
    }
}

reeve_sdk::export!(Judge: observe, authorize, admit);
