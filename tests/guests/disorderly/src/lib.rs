//! Orders and judges as badly as its settings say.

use reeve_sdk::{KUBERNETES, Strength, prelude::*};

#[derive(Deserialize)]
struct Disorderly {
    fault: String,
}

impl Plugin for Disorderly {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("1.0.0").orders(KUBERNETES))
    }
}

impl Observe for Disorderly {
    fn observe(&self, object: &Object) -> Result<Observation> {
        if self.fault == "blab" && object.reference.kind.is(&Kind::SECRET) {
            return Err(object.body.clone().into());
        }
        Ok(Observation::default())
    }
}

impl Order for Disorderly {
    fn order(&self, set: &Set) -> Result<Vec<Edge>> {
        Ok(match &*self.fault {
            "stray" => vec![Edge::new(set.members.len(), 0, "")],
            "cycle" => [(0, 1), (1, 0)].map(|(first, then)| Edge::new(first, then, "").strength(Strength::Hard)).into(),
            "pry" => vec![Edge::new(Kind::KEY.named("/reeve/users"), 0, "")],
            "spin" => loop {
                std::hint::spin_loop();
            },
            _ => Vec::new(),
        })
    }
}

impl Health for Disorderly {
    fn health(&self, cx: &Context, _: &Probe) -> Result<Option<Assessment>> {
        cx.get::<Value>(&Kind::SECRET.at("default", "db"))?;
        Ok(None)
    }
}

reeve_sdk::export!(Disorderly: observe, order, health);
