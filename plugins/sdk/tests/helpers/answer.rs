//! The Rust SDK's answers. cases.yaml says what each helper is asked.

use std::time::{Duration, SystemTime};

use reeve_sdk::{
    Code, Field, Image, Once, Outcome, Quantity, Selector, ValueExt, Verb, finalizer, patch,
    prelude::*,
    status::{Condition, Status},
    testing::World,
    workload,
};

use crate::Question;

const WIDGET: Kind = Kind::kubernetes("example.com", "Widget");
/// 2026-01-01T00:00:00.250Z.
const NOW: Duration = Duration::from_millis(1_767_225_600_250);

pub(crate) fn of((helper, input): &Question) -> Value {
    let answer = match helper.as_str() {
        "quantity" => quantity(input),
        "rounding" => rounding(input),
        "arithmetic" => arithmetic(input),
        "image" => image(input),
        "under" => {
            input[0].text().parse().map(|image: Image| json!(image.is_under(input[1].text()))).map_err(Into::into)
        }
        "selector" => selector(input),
        "workload" => Ok(workload(input)),
        "admits" => Ok(admits(input)),
        "diff" => Ok(patch::diff(&input[0], &input[1]).into()),
        "finalizer" => finalizers(input),
        _ => in_a_call(helper, input),
    };
    answer.unwrap_or_else(|error| json!({"error": error.to_string()}))
}

fn quantity(input: &Value) -> Result<Value> {
    Ok(json!(Quantity::of(input)?))
}

fn rounding(input: &Value) -> Result<Value> {
    let quantity = Quantity::of(&input[0])?;
    Ok(json!([quantity.ceil(), quantity.millis(), Some(quantity.to_f64()) == input[1].as_f64()]))
}

fn arithmetic(input: &Value) -> Result<Value> {
    let (one, other) = (Quantity::of(&input[0])?, Quantity::of(&input[1])?);
    Ok(json!([&one + &other, &one - &other, one.clone() * 3, one.cmp(&other) as i8]))
}

fn image(input: &Value) -> Result<Value> {
    let image: Image = input.text().parse()?;
    Ok(json!([image.to_string(), image.registry, image.repository, image.tag, image.is_latest()]))
}

fn selector(input: &Value) -> Result<Value> {
    let selector: Selector = match input[0].as_str() {
        Some(text) => text.parse()?,
        None => Field::new("", &input[0]).selector()?,
    };
    Ok(selector.matches_with(|key| input[1][key].as_str()).into())
}

fn workload(input: &Value) -> Value {
    let mut object = input.clone();
    for (position, container) in workload::containers_mut(&mut object).enumerate() {
        container["position"] = position.into();
    }
    let names =
        workload::containers(&object).map(|container| format!("{}{}", container["name"].text(), container["position"]));
    json!([workload::pod_spec(&object).is_some(), Vec::from_iter(names)])
}

fn admits(kind: &Value) -> Value {
    let rules = if kind.is_null() { workload::admits() } else { Admits::for_kind(kind[0].text(), kind[1].text()) };
    rules.iter().map(|rule| json!([rule.group, rule.resources])).collect()
}

fn finalizers(input: &Value) -> Result<Value> {
    let metadata = Metadata::deserialize(input)?;
    let patches =
        [finalizer::add(&WIDGET, &metadata, "ours"), finalizer::release(&WIDGET, &metadata, &["ours", "old"])];
    Ok(patches.into_iter().map(|patch| patch.map(|patch| patch.body)).collect())
}

/// Only a call has a context, so these answers come back as a plugin's denial.
fn in_a_call(helper: &str, input: &Value) -> Result<Value> {
    let review = Review::create(Kind::POD.at("shop", helper), input);
    let ruling = World::<Answerer>::new(json!({})).settle().admit(&review, SystemTime::UNIX_EPOCH + NOW)?;
    Ok(serde_json::from_str(&ruling.denial.unwrap_or_default())?)
}

#[derive(Deserialize)]
struct Answerer;

impl Plugin for Answerer {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("1.0.0").admits(Admits::writes("", ["pods"])))
    }
}

impl Admit for Answerer {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let input = review.parse()?.unwrap_or_default();
        let answer = match review.target.name.as_str() {
            "status" => status(cx, &input),
            "once" => once(cx, &input),
            other => panic!("there is no helper {other}"),
        };
        Ok(Ruling::deny(answer?.to_string()))
    }
}

reeve_sdk::export!(Answerer: admit);

fn status(cx: &Context, input: &Value) -> Result<Value> {
    let metadata = Metadata::deserialize(json!({"namespace": input["namespace"], "name": "a", "uid": "1"}))?;
    let mut status = Status::new(cx, "example.com/v1", &WIDGET, &metadata, &input["status"]);
    for step in input["steps"].items() {
        let condition = || Condition::new(step[1].text(), step[2] == true, step[3].text(), step[4].text());
        match step[0].text() {
            "set" => status.set(step[1].text(), step[2].clone()),
            "condition" => status.condition(&condition()),
            "report" => status.report(&condition()),
            "remove" => status.remove_condition(step[1].text()),
            _ => status.announce(step[1].text(), &step[2].text().repeat(step[3].as_u64().unwrap_or(1) as usize)),
        }
    }
    let mut answer = Answer::complete();
    status.write(&mut answer);
    let shown = |action: &Action| {
        let mut body = action.body.clone();
        if let Some(message) = body["message"].as_str().filter(|message| message.len() > 100) {
            body["message"] = message.len().into();
        }
        json!([action.target.kind.qualified(), action.target.namespace, body, action.options.after])
    };
    Ok(answer.actions.iter().map(shown).collect())
}

fn once(cx: &Context, input: &Value) -> Result<Value> {
    let (record, target) = (Kind::CONFIG_MAP.at("shop", "record"), Kind::SECRET.at("shop", "made"));
    let writes = [(Verb::Patch, &record), (Verb::Create, &target)].into_iter().zip(input["last"].items());
    let last = writes.map(|((verb, target), code)| Outcome {
        verb,
        target: target.clone(),
        code: Code::parse(code.text()),
        message: "why".into(),
    });
    let work = Work { parents: Vec::new(), unit: Unit::new("unit"), last: last.collect() };

    let mut once = Option::<Once>::deserialize(&input["stored"])?.unwrap_or_default();
    let is_reclaimed = once.reclaim(&work, &record, &target);
    let mut answer = Answer::complete();
    once.create(cx, &mut answer, |next| Action::patch(record, json!(next)), Action::create(target, json!({})));
    let actions = Vec::from_iter(answer.actions.iter().map(|action| json!([action.body, action.options.after])));
    Ok(json!([is_reclaimed, once.refusal(), actions]))
}
