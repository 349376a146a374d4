//! Gives an OpenServerless installation the EtcdCluster that its Whisk asks for.

use base64::{Engine, prelude::BASE64_STANDARD};
use reeve_sdk::prelude::*;

use crate::{
    fault::{Fault, Stop},
    names::{ETCD_CLUSTER, Names, PASSWORD_KEY},
    resource::{Fields, Resource, conclude},
    spec::Spec,
    workload::without_nulls,
};

pub(crate) const PASSWORD: &str = "/spec/etcd/root/password";
/// Each with its place in an EtcdCluster's `resources`, and its default.
const RESOURCES: [(&str, [&str; 2], &str); 4] = [
    ("mem-req", ["requests", "memory"], "256Mi"),
    ("mem-lim", ["limits", "memory"], "384Mi"),
    ("cpu-req", ["requests", "cpu"], "250m"),
    ("cpu-lim", ["limits", "cpu"], "375m"),
];
/// The other fields that can be refused, each with its place in an EtcdCluster.
const SETTINGS: [(&str, &str); 4] = [
    ("replicas", "replicas"),
    ("volume-size", "storage.size"),
    ("quota-backend-bytes", "quotaBackendBytes"),
    ("auto-compaction-retention", "autoCompactionRetention"),
];

pub(crate) fn reconcile(cx: &Context, work: &Work, whisk: &Resource) -> Result<Answer> {
    let mut answer = Answer::partial();
    let state = match converge(cx, whisk, &mut answer) {
        Ok(state) => Fault::of_last_writes(work).map_or(Ok(state), Err),
        Err(stop) => Err(stop.into_fault()?),
    };
    let mut status = whisk.new_status(cx);
    if let Err(fault) = &state
        && whisk.status()["whisk_create"]["etcd"] != "error"
    {
        status.warn(fault.reason, &format!("etcd: {}", fault.message));
    }
    status.set("whisk_create", json!({"etcd": state.unwrap_or("error")}));
    conclude(status, &mut answer, work);
    Ok(answer)
}

fn converge(cx: &Context, whisk: &Resource, answer: &mut Answer) -> Result<&'static str, Stop> {
    if !whisk.spec().flag("components.etcd")? {
        answer.complete = true;
        return Ok("off");
    }
    let brand = whisk.kind.group.split('.').next().unwrap_or_default();
    let names = Names { namespace: &whisk.metadata.namespace, cluster: &format!("{brand}-etcd") };
    let mut spec = cluster_spec(whisk.spec(), brand, names)?;
    Spec::parse(Fields(&spec)).map_err(in_whisk_terms)?;
    // A namespace that is not granted is refused here, since a write to it would fail the whole call.
    let secret = names.suffixed(&Kind::SECRET, "whisk");
    cx.metadata(&secret)?;
    let cluster = Resource::read(cx, &names.own(&ETCD_CLUSTER))?;
    if cluster.as_ref().is_some_and(|cluster| !cluster.metadata.is_marked()) {
        return Err(Fault::new("Foreign", format!("the EtcdCluster {} was not made by Reeve", names.cluster)).into());
    }

    let stored = whisk.spec().text("etcd.root.password")?.map(|password| {
        spec["rootPasswordSecretRef"] = json!({"name": secret.name});
        answer.push(Action::apply(secret, json!({"data": {PASSWORD_KEY: BASE64_STANDARD.encode(password)}})))
    });
    let apply = Action::apply(names.own(&ETCD_CLUSTER), json!({"spec": spec}));
    answer.push(stored.into_iter().fold(apply, Action::after));
    answer.complete = true;

    let Some(cluster) = cluster else { return Ok("off") };
    let synced = cluster.condition("Synced");
    if synced["status"] == "False" && !synced["reason"].as_str().is_some_and(Fault::is_progress) {
        return Err(Fault::new("EtcdFailed", synced["message"].as_str().unwrap_or_default()).into());
    }
    Ok(if cluster.is_ready() { "on" } else { "off" })
}

/// Names the field that the user wrote, and not the one that it becomes.
fn in_whisk_terms(fault: Fault) -> Fault {
    let resources =
        RESOURCES.map(|(field, place, _)| (format!("resources.{field}"), format!("resources.{}", place.join("."))));
    let mut fields = SETTINGS.map(|(field, place)| (field.to_owned(), place.to_owned())).into_iter().chain(resources);
    let renamed = fields.find_map(|(field, place)| {
        Some(Fields::wrong(&format!("etcd.{field}"), fault.message.strip_prefix(&format!("spec.{place}: "))?))
    });
    renamed.unwrap_or(fault)
}

fn cluster_spec(whisk: Fields, brand: &str, names: Names) -> Result<Value, Fault> {
    let unless_zero = |path| Some(whisk.get(path)).filter(|value| !value.is_null() && **value != 0);
    let size = whisk.text_or_number("etcd.volume-size")?.filter(|size| size != "0").map(|size| format!("{size}Gi"));
    let retention = whisk.text_or_number("etcd.auto-compaction-retention")?;
    let mut spec = json!({
        "replicas": unless_zero("etcd.replicas"),
        "quotaBackendBytes": unless_zero("etcd.quota-backend-bytes"),
        "autoCompactionRetention": retention.or(whisk.text_or_number("etcd.auto_compaction_retention")?),
        "storage": {"size": size, "className": whisk.text(&format!("{brand}.storageclass"))?.filter(|it| *it != "auto")},
    });
    for (field, [bound, resource], default) in RESOURCES {
        let amount = whisk.text_or_number(&format!("etcd.resources.{field}"))?;
        spec["resources"][bound][resource] = amount.unwrap_or_else(|| default.into()).into();
    }
    let role = format!("{brand}-role");
    if whisk.flag(&format!("{brand}.affinity"))? {
        let prefer = |operator, value| json!({"weight": 100, "preference": {"matchExpressions": [{"key": role, "operator": operator, "values": [value]}]}});
        let apart = json!({"labelSelector": {"matchLabels": names.labels()}, "topologyKey": "kubernetes.io/hostname"});
        spec["affinity"] = json!({
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [prefer("In", "core"), prefer("NotIn", "invoker")],
            },
        });
    }
    if whisk.flag(&format!("{brand}.tolerations"))? {
        spec["tolerations"] = json!([{"key": role, "operator": "Equal", "value": "core", "effect": "NoSchedule"}]);
    }
    Ok(without_nulls(spec))
}
